// Several ranks on each host work without a shared receive queue, as on devices that have none.
// @ranks 4
// @on rxe
// @abi standard
// @env WEFT_RDMA_SHARED_RECEIVES=off
#include "rdma.h"

int main(void) {
    test_start();
    return pass_messages_and_finish();
}
