// Hosts whose ports have different MTUs use the smaller.
// @ranks 2
// @on rxe rxe-connected
// @abi standard
#include "rdma.h"

int main(void) {
    if (lab_node() == 1) change("ip link set eth1 mtu 9000", "ip link set eth1 mtu 1500");
    test_start();
    return pass_messages_and_finish();
}
