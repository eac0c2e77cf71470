# Collectives are right on unequal hosts, where some go through one leader on each.
# @debian iproute2 libibverbs-dev
# @build tests/mpi/collective/barrier.c tests/mpi/collective/movement.c
# @build tests/mpi/collective/reduction.c tests/mpi/collective/same_bits.c
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 3

for program in "$TEST_BARRIER" "$TEST_MOVEMENT" "$TEST_REDUCTION" "$TEST_SAME_BITS"; do
    expect 'passed on 6 ranks' mpirun -host node1:3,node2:1,node3:2 "$program"
done
