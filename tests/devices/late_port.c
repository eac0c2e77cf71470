// A host whose only port is down at the start uses TCP, and RDMA once the port is up.
// @ranks 2
// @on rxe siw
// @abi standard
// @env WEFT_TCP_INTERFACE=eth0
// @prints TCP, not RDMA, is used by 1 of 2 ranks (1 on node2): no port is usable
// @prints is now in use
#include "../mpi/failover/rails.h"

int main(void) {
    if (lab_node() == 2) change("ip link set eth1 down", "ip link set eth1 up");
    allow_tcp();
    start_traffic();
    pass_traffic(NULL);
    pass_traffic(lab_node() == 2 ? "ip link set eth1 up" : NULL);
    await_rails(1);
    pass_traffic(NULL);
    pass_traffic(NULL);
    return finish_traffic();
}
