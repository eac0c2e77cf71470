// Large messages arrive, with no warning, where the kernel forbids copies between processes:
// from the start, for one end only, or from the middle of the job.
// @ranks 2
// @on shm inbox
// @args from-start
// @args one-rank
// @args midway
#define _GNU_SOURCE
#include "../seccomp.h"
#include "p2p.h"

static void exchange_large_messages(uint64_t seed) {
    int peer = 1 - world_rank;
    for (int bytes = 64 * KIB + 1; (size_t)bytes < 32 * MIB; bytes *= 4) {
        struct outbox outbox = outbox_for(1);
        post_pattern(&outbox, bytes, peer, 0, seed + world_rank);
        receive_pattern(bytes, peer, 0, seed + peer);
        finish_sends(&outbox);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    if (strcmp(argv[1], "from-start") == 0) refuse_single_copy();
    test_start();
    if (strcmp(argv[1], "one-rank") == 0 && world_rank == 1) refuse_single_copy();
    exchange_large_messages(10);
    if (strcmp(argv[1], "midway") == 0) refuse_single_copy();
    exchange_large_messages(20);
    return test_finish();
}
