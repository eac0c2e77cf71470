# A small message over RDMA takes one post, no allocation, and its budget of Weft's instructions.
# @debian valgrind iproute2 libibverbs-dev
# @build tests/system/programs/counted.c
# shellcheck source=tests/system/instructions.bash
source "$TEST_ROOT/tests/system/instructions.bash"
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2

WEFT_DATAGRAMS=off count_instructions "-n 1 -host node1" "-n 1 -host node2" apart
costs_at_most MPI_Send 440
costs_at_most MPI_Isend 440
costs_at_most MPI_Recv 720
expect '^1$' most_calls MPI_Isend post_send
expect '^0$' most_calls MPI_Isend 'malloc|calloc|realloc'

# A pair that is not busy.
rm profile*
count_instructions "-n 1 -host node1" "-n 1 -host node2" apart
costs_at_most MPI_Send 1300
costs_at_most MPI_Recv 1300
