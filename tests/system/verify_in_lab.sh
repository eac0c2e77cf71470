# weft doctor --verify on the kernel's devices. On rxe, a flipped bit fails it, and loss shows as
# the growth of counters.
# @on rxe siw
# @long siw
# @debian jq libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
export WEFT_TRANSPORTS=rdma WEFT_TCP_INTERFACE=eth0
holds() { jq -e "$1" /run/report.json >/dev/null || fail "not $1: $(</run/report.json)"; }

WEFT_RDMA_DEVICE=${TEST_LAB}0 weft doctor --verify --hosts node1,node2 --json >/run/report.json ||
    fail "$(</run/report.json)"
holds '(.paths | length) >= 2 and all(.paths[]; .result == "passed" and (.taken | contains("'"$TEST_LAB"'0")))'
holds 'all(.findings[]; .id != "path-slow") and all(.hosts[].report; .flow_control == [] and .devices[0].is_software)'
[[ $TEST_LAB == rxe ]] || exit 0

refused 'WRONG DATA' env LD_PRELOAD="$TEST_STAND_IN" TEST_PROFILE=flips_a_bit \
    weft doctor --verify --hosts node1,node2

trap 'tc qdisc delete dev eth1 root' EXIT
tc qdisc add dev eth1 root netem loss 2%
export WEFT_RDMA_ACK_TIMEOUT=15 WEFT_DATAGRAMS=off WEFT_RDMA_DEVICE=rxe0
expect '^out_of_seq_request +sequence errors +[1-9][0-9]* +1 +node2 rxe0 port 1' \
    mpirun --report -host node1,node2 "$TEST_TRAFFIC"
weft doctor --hosts node1,node2 >/run/output || fail "$(</run/output)"
expect '^  out_of_seq_request +sequence errors +[1-9].* node2 rxe0 port 1' cat /run/output
expect '^warning: the network loses packets between pairs of hosts' cat /run/output
