// Messages that are under way when the rail dies arrive over TCP, once each and in order.
// @ranks 2
// @on rxe rxe-connected siw
// @abi standard
// @env WEFT_TCP_INTERFACE=eth0
// @args down
// @args silent
// @prints node1 and node2 use TCP, not RDMA: the path from node1
#include "rdma.h"

static void take_down(void) { shell("ip link set eth1 down"); }

static void drop_everything(void) { shell("tc qdisc add dev eth1 root netem loss 100%"); }

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    int is_down = strcmp(argv[1], "down") == 0;
    void (*cut)(void) = NULL;
    if (lab_node() == 2) {
        afterwards(is_down ? "ip link set eth1 up" : "tc qdisc delete dev eth1 root");
        cut = is_down ? take_down : drop_everything;
    }
    allow_tcp();
    test_start();
    pass_messages(1, NULL);
    pass_messages(1, cut);
    return pass_messages_and_finish();
}
