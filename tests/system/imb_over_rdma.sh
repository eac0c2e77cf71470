# Intel's unmodified IMB-MPI1 binary runs between two hosts with no settings, and RDMA carries it.
# @pypi intel-mpi
# @on rxe siw
unset WEFT_TRANSPORTS
iterations=50 largest=262144
printf '%s\n' 0 8 4096 "$largest" >lengths
counter=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
[[ $TEST_LAB == siw ]] || before=$(<"$counter")

# Left alone, IMB drops repetitions that would take over 10 s, as they can under emulation.
mpirun -np 2 -host node1,node2 --report "$TEST_INTEL_MPI/bin/IMB-MPI1" \
    -msglen lengths -iter "$iterations" -time 1000 pingpong >output 2>&1 || fail "$(tail output)"

expect "^ +$largest +$iterations " cat output
expect "^node1 +node2 +rdma +.*${TEST_LAB}0" cat output
if [[ $TEST_LAB == rxe ]]; then
    # At the lab's MTU, a packet holds 1024 bytes.
    sent=$(($(<"$counter") - before)) needed=$((iterations * largest / 1024))
    ((sent >= needed)) || fail "the device sent $sent packets, but the data needs $needed"
fi
