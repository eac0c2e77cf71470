// When Soft-RoCE cannot send the first packet of a read's response, as during a link flap, it goes
// on as if it had. The reader's driver then reports success, with nothing read.
// @ranks 2
// @on rxe-connected
// @env WEFT_RDMA_EAGER_LIMIT=128K
// @abi standard
// @debian nftables
// @env WEFT_TCP_INTERFACE=eth0
// @prints failed, and works again
// @prints passed on 2 ranks
#include "../rdma/rdma.h"
#include "../stress/mixed.h"

int main(void) {
    // The byte after the UDP header is the opcode, and 13 is "RDMA read response first".
    change("nft 'table ip lossy { chain out { type filter hook output priority 0; "
           "udp dport 4791 @th,64,8 13 numgen inc mod 12 == 2 drop; }; }'",
           "nft delete table ip lossy");
    mixed_start(4);
    for (int round = 0; round < 10; round++) mixed_round(NULL);
    return mixed_finish();
}
