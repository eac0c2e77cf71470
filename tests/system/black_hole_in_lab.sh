# On the guests' own kernels and links, the doctor's job names a TCP path that drops long frames.
# It sends nothing over RDMA, which the harness would count against it on rxe.
# @on siw
# @timeout 40
export WEFT_TRANSPORTS=shm,tcp WEFT_TCP_INTERFACE=eth1
on_both() { sh -c "$1" && ssh -n node2 -- "$1"; }

trap "on_both 'tc qdisc delete dev eth1 ingress; ip link set eth1 mtu 1500'" EXIT
on_both 'ip link set eth1 mtu 9000 && tc qdisc add dev eth1 ingress &&
    tc filter add dev eth1 ingress matchall action police rate 10gbit burst 10m mtu 2000 conform-exceed drop/ok'
refused '^fault: TCP loses long packets between node1 and node2' weft doctor --hosts 'node[1-2]'
