// Datagrams that a narrow path drops lead to the probe, which finds the packet size that passes.
// @ranks 2
// @on rxe
// @abi standard
// @timeout 15
// @env WEFT_TCP_INTERFACE=eth0
// @prints carries only 1024 B a packet
#include "rdma.h"

int main(void) {
    // Frames are dropped as they arrive, so that the sender notices no more than behind a switch.
    change("ip link set eth1 mtu 9000 && tc qdisc add dev eth1 ingress && "
           "tc filter add dev eth1 ingress matchall "
           "action police rate 10gbit burst 10m mtu 2000 conform-exceed drop/ok",
           "tc qdisc delete dev eth1 ingress && ip link set eth1 mtu 1500");
    test_start();
    return pass_messages_and_finish();
}
