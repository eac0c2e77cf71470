# The benchmark's programs in Fortran and Python know their kernels by C's names, and pass their own
# checks of the data.
# @debian gfortran
# @pypi mpi4py
# @build bench/c
bench=$TEST_ROOT/bench
mapfile -t rows < <("$TEST_C" list | awk '$1 != "thread" { print $2 ":24" }')
export BENCH_HARNESS=$PWD/libharness.so PYTHONDONTWRITEBYTECODE=1 OPENBLAS_NUM_THREADS=1
PYTHONPATH=$(dirname "$(find "$TEST_MPI4PY" -type d -name mpi4py -print -quit)")
export PYTHONPATH
cc -shared -fPIC -pthread -o "$BENCH_HARNESS" "$bench/c/harness.c"

# passes_at_least COUNT PROGRAM...
passes_at_least() {
    mpirun -np 2 "${@:2}" 0 "${rows[@]}" >results
    (($(grep -c '^result ' results) >= $1)) || fail "fewer than $1 results: $(<results)"
}

mpifort -Wall -Wextra -Werror -o fortran \
    "$bench"/fortran/{harness,messages,collectives,windows,files,objects,main}.f90 "$BENCH_HARNESS"
passes_at_least 140 ./fortran
passes_at_least 180 python3 "$bench/python/main.py"
