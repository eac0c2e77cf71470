# Ranks that may hold one queue pair each, and have no datagrams, take turns and need no TCP.
# @debian iproute2 libibverbs-dev
# @build tests/profiles/traffic.c
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2
export WEFT_DATAGRAMS=off TEST_VERBS_QUEUE_PAIRS=4

expect '^passed on 5 ranks$' mpirun -np 5 -host node1:3,node2:2 "$TEST_TRAFFIC" briefly
