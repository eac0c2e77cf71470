# A full disk gives its error code and one warning for the job. Preallocation needs no fallocate.
# @build tests/system/programs/careless_writer.c
# @args full
# @args preallocate
# shellcheck source=tests/system/cluster.bash
. "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
mkdir disk

if [[ $1 == preallocate ]]; then
    mount -t ramfs none disk
    cd disk || exit
    expect '^passed on 3 ranks' mpirun -np 3 "$TEST_CARELESS_WRITER" preallocate
    exit
fi

mount -t tmpfs -o size=1M none disk
cd disk || exit
for job in "mpirun -np 4 $TEST_CARELESS_WRITER "{shared,own} "$TEST_CARELESS_WRITER own"; do
    output=$($job 2>&1) || fail "$job failed: $output"
    warning="warning: MPI-IO could not store data on the file system at \"$(pwd -P)\": No space left"
    [[ $output == *"$warning"* && $(grep -c warning <<<"$output") == 1 ]] ||
        fail "$job did not warn once: $output"
    rm data*
done
