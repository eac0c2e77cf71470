// What two ranks can send before they receive does not depend on how many others there are, nor on
// the credit that those have used before.
// @ranks 2 64
// @on shm tcp mixed
// @env WEFT_UNEXPECTED_LIMIT=4M
#include "p2p.h"

// They cost three quarters of a sender's share in a job of two, and three such shares outgrow the
// limit.
enum { MESSAGES = 1250, BYTES = 1000, LONG_SENDS = 100, LONG_BYTES = 200000, TURNS = 6 };

static void send_first(int peer) {
    for (int i = 0; i < MESSAGES; i++) send_pattern(BYTES, peer, 0, world_rank + i);
    for (int i = 0; i < MESSAGES; i++) receive_pattern(BYTES, peer, 0, peer + i);
}

// The small send must end, though more envelopes are ahead of it than a new sender may have.
static void send_behind_long_messages(int peer) {
    struct outbox outbox = outbox_for(LONG_SENDS);
    for (int i = 0; i < LONG_SENDS; i++) post_pattern(&outbox, LONG_BYTES, peer, 1, i);
    send_pattern(BYTES, peer, 0, 0);
    receive_pattern(BYTES, peer, 0, 0);
    for (int i = 0; i < LONG_SENDS; i++) receive_pattern(LONG_BYTES, peer, 1, i);
    finish_sends(&outbox);
}

int main(void) {
    test_start();
    if (world_rank < 2) send_behind_long_messages(1 - world_rank);
    for (int peer = 0; peer < world_size && peer <= TURNS; peer++) {
        if (world_rank == 0) send_first(peer);
        else if (world_rank == peer) send_first(0);
        MPI_Barrier(WORLD);
    }
    return test_finish();
}
