# weft doctor --verify passes on a sound device, and finds one flipped bit in each kind of request.
# @debian jq iproute2 libibverbs-dev
# @args sound
# @args flips
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2
holds() { jq -e "$@" report.json >/dev/null || fail "not $*: $(<report.json)"; }

sound() {
    WEFT_TRANSPORTS=shm,rdma,tcp WEFT_RDMA_ACK_TIMEOUT=17 \
        weft doctor --verify --hosts node1,node2 --json >report.json || fail "$(<report.json)"
    holds '[.paths[].way] == ["shared-memory", "two-copies", "shared-memory", "two-copies",
        "datagrams", "connection", "zero-copy", "tcp"]'
    holds 'all(.paths[]; .result == "passed" and .transfers > 0 and .messages == [])'
    holds '[.paths[].link_megabits][4:] == [100000, 100000, 100000, null]'
    holds '.paths[6] | (.share_of_link * 12500 / .megabytes_per_second - 1 | fabs) < 1e-6'
    holds '.version and .date and .hosts[1].report.devices[0].name == "memory0"'
    holds 'any(.settings[]; .name == "WEFT_RDMA_ACK_TIMEOUT" and .value == "17")'
    # Its job did register the program's buffers, and not only Weft's own.
    expect '^(151552|155648)$' cat /run/in-memory-verbs/registered

    WEFT_TRANSPORTS=tcp WEFT_TCP_INTERFACE=lo expect '^  localhost +TCP +passed +[0-9.]+$' \
        weft doctor --verify --timeout 100
    refused 'cannot be used with' weft doctor --verify --from -
}

# finds KIND WAY TEXT: a flip in that kind of request is found on that path, in such a transfer.
finds() {
    local status=0
    TEST_VERBS_FLIP=$1 WEFT_TRANSPORTS=rdma weft doctor --verify --hosts node1,node2 --json >report.json || status=$?
    ((status == 1)) || fail "a flipped $1 gave status $status: $(<report.json)"
    holds '.findings[0].id == "wrong-data"'
    # shellcheck disable=SC2016 # jq's variables
    holds --arg way "$2" --arg text "$3" 'any(.paths[]; .way == $way and .result == "wrong-data"
        and any(.wrong[]; contains($text) and contains(": 1 bit is wrong, first in byte")))'
}

flips() {
    finds datagram datagrams MPI_Send
    finds send connection MPI_Send
    finds read zero-copy MPI_Send
    finds write zero-copy MPI_Put
}

"$1"
