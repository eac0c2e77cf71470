// A first device that is down, or reaches no peer, is skipped with no warning.
// @ranks 2
// @on rxe rxe-connected siw
// @long siw
// @abi standard
// @args down
// @args up
#include "rdma.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    change("ip link add nowhere type dummy && ip address add 10.9.0.$node/24 dev nowhere && "
           "rdma link add a0 type $TEST_LAB netdev nowhere",
           "rdma link delete a0 && ip link delete nowhere");
    if (strcmp(argv[1], "up") == 0) shell("ip link set nowhere up");
    test_start();
    return pass_messages_and_finish();
}
