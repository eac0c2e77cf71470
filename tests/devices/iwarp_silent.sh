# Where TCP is forbidden and every iWARP path is silent from the start, the job ends within 30 s.
# @on siw
# @build tests/profiles/traffic.c
export WEFT_TCP_INTERFACE=eth0
job=(mpirun -host 'node1,node2' "$TEST_TRAFFIC" briefly)

# This leaves the first rail's neighbours known, so that its call hangs in TCP. The second rail's
# fails earlier, in ARP.
expect 'passed on 2' "${job[@]}"
rail add 1
ssh node2 /run/bin/rail add 1
trap 'for link in eth1 eth2; do tc qdisc delete dev $link root; done
    rail remove 1; ssh node2 /run/bin/rail remove 1' EXIT
for link in eth1 eth2; do tc qdisc add dev $link root netem loss 100%; done

start=$SECONDS
refused '^error: .*node1 and node2 cannot use RDMA: no path between .* works' "${job[@]}"
echo "ended after $((SECONDS - start)) s"
((SECONDS - start <= 30)) || fail "the job took $((SECONDS - start)) s to end"
