// A path that drops frames of the hosts' MTU is found by the probe, and used with smaller packets.
// Soft-RoCE in Linux 6.1 locks the guest up if a queue keeps refusing a datagram, so those are
// left to narrow_path.c.
// @ranks 2
// @on rxe-connected
// @abi standard
// @timeout 15
// @env WEFT_TCP_INTERFACE=eth0
// @prints carries only 1024 B a packet
#include "rdma.h"

int main(void) {
    // A token bucket drops whatever is larger than its burst.
    change("ip link set eth1 mtu 9000 && "
           "tc qdisc add dev eth1 root tbf rate 1gbit burst 2000 limit 10000000",
           "tc qdisc delete dev eth1 root && ip link set eth1 mtu 1500");
    test_start();
    return pass_messages_and_finish();
}
