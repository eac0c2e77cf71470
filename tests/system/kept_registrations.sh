# Each rank registers a block from MPI_Alloc_mem once, and again after it has been freed.
# @debian iproute2 libibverbs-dev
# @build tests/mpi/rdma/allocated_memory.c
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2

expect 'passed on 2 ranks' mpirun -host node1,node2 "$TEST_ALLOCATED_MEMORY"
expect '^4$' grep -cxE '300000|29999[0-9]' /run/in-memory-verbs/registered
