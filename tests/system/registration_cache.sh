# A thousand exchanges of one `malloc` buffer register it once at each end, or each time without the cache.
# @debian iproute2 libibverbs-dev
# @build tests/system/programs/exchanges.c
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2
# Datagrams register nothing, and the job could end before the pair is promoted.
export WEFT_DATAGRAMS=off

registrations() {
    rm -f /run/in-memory-verbs/registered
    mpirun -host node1,node2 --set rdma-eager-limit=16K "$@" "$TEST_EXCHANGES" true >/dev/null
    # The buffer has five pages' length, and lies on five or six.
    grep -cxE '20480|24576' /run/in-memory-verbs/registered
}
expect '^2$' registrations
expect '^2000$' registrations --set rdma-registration-cache=off
