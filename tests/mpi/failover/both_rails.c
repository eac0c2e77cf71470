// With both rails dropping everything, traffic uses TCP until they are back.
// @ranks 2
// @on rxe
// @abi standard
// @env WEFT_TCP_INTERFACE=eth0 WEFT_RDMA_ACK_TIMEOUT=15
// @prints node1 and node2 use TCP, not RDMA: the path from node1 rxe0
// @prints (10.2.0.2), RoCE v2 is in use again
#include "rails.h"

int main(void) {
    allow_tcp();
    return cut_and_mend(2, "for e in eth1 eth2; do tc qdisc add dev $e root netem loss 100%; done",
                        "for e in eth1 eth2; do tc qdisc delete dev $e root; done");
}
