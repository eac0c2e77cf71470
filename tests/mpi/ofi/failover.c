// Operations of every kind that are under way when the fabric is cut end over TCP, once each. When
// the fabric comes back, what it had held does no harm. The argument is a seed.
// @ranks 3
// @on ofi-efa ofi-cxi ofi-opx
// @long ofi-opx
// @env TEST_FABRIC_CUT=cut WEFT_TCP_INTERFACE=lo
// @args 1
// @prints use TCP
// @prints passed on 3 ranks
#include "../stress/mixed.h"
#include "ofi.h"
#include <fcntl.h>
#include <unistd.h>

static void cut(void) {
    if (world_rank == 0) close(creat("cut", 0600));
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    permit_tcp();
    mixed_start(atoi(argv[1]));
    for (int round = 0; round < 5; round++) mixed_round(NULL);
    CHECK(counts()->bytes_sent > 0);
    CHECK_EQ(sum_over_ranks(tcp_connections(0).count), 0);
    for (int round = 0; round < 10; round++) mixed_round(cut);
    CHECK(tcp_connections(0).bytes_received > 0);
    if (world_rank == 0) unlink("cut");
    for (int round = 0; round < 10; round++) mixed_round(NULL);
    return mixed_finish();
}
