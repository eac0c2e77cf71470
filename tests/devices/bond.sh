# A port on a bond gets several queue pairs, and so uses both members.
# @on rxe
# @build tests/profiles/traffic.c
job=(mpirun --report -host 'node1,node2' "$TEST_TRAFFIC" at_length)
WEFT_RDMA_DEVICE=rxe0 "${job[@]}" >report 2>&1
! grep bond report || fail "a plain port is taken for a bond"

# The members are two VLANs of the spare link.
# shellcheck disable=SC2029 # the argument is the command
on_both() { bash -euc "$1" && ssh node2 "$1"; }
trap 'on_both "rdma link delete rxe_bond; ip link delete bond1; ip link delete member1
    ip link delete member2; ip link set eth2 down"' EXIT
# shellcheck disable=SC2016 # each guest expands it
on_both 'modprobe -a bonding 8021q && ip link set eth2 up &&
    ip link add bond1 type bond mode balance-xor xmit_hash_policy layer3+4 &&
    for id in 1 2; do
        ip link add link eth2 member$id type vlan id $id && ip link set member$id master bond1
    done &&
    ip address add 10.2.0.$(hostname | tr -d node)/24 dev bond1 && ip link set bond1 up &&
    rdma link add rxe_bond type rxe netdev bond1'

# One job in eight has all four queue pairs hashed to one member.
sent_by() { cat "/sys/class/net/$1/statistics/tx_bytes"; }
for _ in {1..8}; do
    first=$(sent_by member1) second=$(sent_by member2)
    WEFT_RDMA_DEVICE=rxe_bond expect 'rxe_bond .*4 queue pairs over a bond' "${job[@]}"
    (($(sent_by member1) - first < 100000 || $(sent_by member2) - second < 100000)) || exit 0
done
fail "one member carried everything"
