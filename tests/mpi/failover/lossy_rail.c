// A rail that loses 1% of its packets, both ways, carries checked traffic with no warning.
// @ranks 2
// @on rxe rxe-connected
// @abi standard
// @env WEFT_TCP_INTERFACE=eth0 WEFT_RDMA_ACK_TIMEOUT=15
#include "rails.h"

int main(void) {
    change("tc qdisc add dev eth1 root netem loss 1%", "tc qdisc delete dev eth1 root");
    start_traffic();
    for (int round = 0; round < 2; round++) pass_traffic(NULL);
    return finish_traffic();
}
