// With too little locked memory for any buffer, TCP carries the job and the warning has the cause.
// @ranks 2
// @on siw
// @abi standard
// @prints a rank may lock only 36 KiB of memory
#include "rdma.h"

int main(void) {
    allow_tcp();
    if (lab_node() == 2) limit_memlock(36 * KIB);
    test_start();
    return pass_messages_and_finish();
}
