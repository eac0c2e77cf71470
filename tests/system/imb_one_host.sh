# Intel's unmodified IMB-MPI1 binary runs all of its benchmarks on Weft.
# @pypi intel-mpi
# @args 2
# @args 5
# @timeout 300
mpirun -np "$1" --report "$TEST_INTEL_MPI/bin/IMB-MPI1" -npmin "$1" -iter 4 >output 2>&1 ||
    fail "$(tail output)"

expect 'All processes entering MPI_Finalize' cat output
# Only Weft's library reports its paths.
expect ' shm' cat output
announced=$(sed -n '/List of Benchmarks to run/,/^#---/s/^# \([A-Za-z_]*\) *$/\1/p' output)
(($(wc -l <<<"$announced") >= 17)) || fail "IMB announced only: $announced"
for benchmark in $announced; do
    expect "^# Benchmarking $benchmark *\$" cat output
done
