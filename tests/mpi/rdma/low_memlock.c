// RDMA works, by copying, under the 64 KiB of locked memory that many systems allow a user.
// @ranks 2
// @on rxe rxe-connected siw
// @env WEFT_RDMA_EAGER_LIMIT=128K
// @abi standard
#include "rdma.h"

int main(void) {
    limit_memlock(64 * KIB);
    test_start();
    return pass_messages_and_finish();
}
