// Several ranks on each host work with a shared receive queue, and without, as some devices must.
// @ranks 4
// @on rxe-connected
// @abi standard
// @args on
// @args off
#include "rdma.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    setenv("WEFT_RDMA_SHARED_RECEIVES", argv[1], 1);
    test_start();
    pass_messages(2, NULL);
    shell(strcmp(argv[1], "on") == 0 ? "rdma resource show srq | grep -q rxe0"
                                     : "! rdma resource show srq | grep -q rxe0");
    return pass_messages_and_finish();
}
