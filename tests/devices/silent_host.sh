# A host that no other can reach gives one warning, which lists the pairs.
# @on rxe
# @build tests/profiles/traffic.c
export WEFT_TRANSPORTS=shm,rdma,tcp WEFT_TCP_INTERFACE=eth0 WEFT_RDMA_ACK_TIMEOUT=14

# The ranks on node2 take the names of three hosts, which sort before and after node1.
job=(mpirun -host node1 -np 1 "$TEST_TRAFFIC" briefly)
for name in alpha beta zeta; do
    job+=(: -host node2 -np 1 unshare --uts sh -c "hostname $name && exec $TEST_TRAFFIC briefly")
done
"${job[@]}" >printed 2>said
[[ ! -s said ]] || fail "$(<said)"

trap 'tc qdisc delete dev eth1 root' EXIT
tc qdisc add dev eth1 root netem loss 100%
"${job[@]}" >printed 2>said || fail "$(<said)"
cat said
expect 'passed on 4' cat printed
expect '^1$' grep -c '^warning' said
expect '^warning: .* use TCP, not RDMA: no path between' cat said
expect '^  extent +3 pairs of hosts: node1 with alpha, beta, zeta$' cat said
expect '^  fix ' cat said
