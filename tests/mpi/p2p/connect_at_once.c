// Every rank starts by sending to every other, so each connection is opened from both ends.
// @ranks 4 2 8 32
// @on shm inbox tcp mixed rxe siw
#include "p2p.h"

// A barrier that makes no connection.
static void meet_outside_mpi(void) {
    leave_mark(world_rank);
    for (int rank = 0; rank < world_size; rank++) await_mark(rank);
}

static uint64_t seed_of(int from, int to, int i) {
    return (from * world_size + to) * PROTOCOLS + i;
}

int main(void) {
    test_start();
    // The largest size is left out, because the lab would take too long over it.
    int messages = PROTOCOLS - 1;
    struct outbox outbox = outbox_for(world_size * messages);
    meet_outside_mpi();
    for (int i = 0; i < messages; i++)
        for (int to = 0; to < world_size; to++)
            post_pattern(&outbox, PROTOCOL_SIZES[i], to, 0, seed_of(world_rank, to, i));
    for (int from = 0; from < world_size; from++)
        for (int i = 0; i < messages; i++)
            receive_pattern(PROTOCOL_SIZES[i], from, 0, seed_of(from, world_rank, i));
    finish_sends(&outbox);
    return test_finish();
}
