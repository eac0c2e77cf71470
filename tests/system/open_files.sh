# Under a launcher that leaves the limit on open files alone, ranks raise it or name it.
# @debian mpich
mpicc -o descriptors "$TEST_ROOT/tests/system/programs/descriptors.c"
export WEFT_TRANSPORTS=shm,tcp WEFT_PRETEND_HOSTS=40

expect 'passed on 40' mpiexec.mpich -np 40 ./descriptors soft 29
expect 'passed on 2' mpiexec.mpich -np 2 ./descriptors soft 2
expect 'passed on 40' mpiexec.mpich -np 40 ./descriptors select
expect 'passed on 40' mpirun --oversubscribe -np 40 ./descriptors select

# The hard limit is reached at each step of MPI_Init in turn, and then by connecting or accepting.
# With room for a few connections, the ranks may get by with taking turns.
for room in {1..24}; do
    ranks=$((room < 16 ? 2 : 16))
    if timeout 60 mpiexec.mpich -np $ranks ./descriptors hard "$room" >said 2>&1; then
        ((room >= 16)) || fail "$ranks ranks ran with room for $room files"
        expect 'passed on 16' cat said
        continue
    fi
    expect 'ulimit -n. allows [0-9]+ open files' cat said
    if grep firewall said; then fail "a firewall is blamed: $(<said)"; fi
done
expect 'passed on 40' mpiexec.mpich -np 40 ./descriptors hard 36
expect 'passed on 40' mpirun --oversubscribe -np 40 ./descriptors late 14
