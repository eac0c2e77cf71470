# Jobs need none of the newer system calls, such as memfd_create, getrandom, membarrier and statx.
# @on shm tcp
# @build tests/system/programs/old_kernel.c tests/system/programs/ring.c tests/mpi/window/put_get.c
# @build tests/mpi/p2p/threads.c tests/mpi/file/shared.c
for program in "$TEST_RING" "$TEST_PUT_GET" "$TEST_THREADS" "$TEST_SHARED"; do
    expect '^passed on 2 ranks' "$TEST_OLD_KERNEL" mpirun -np 2 "$program"
done
