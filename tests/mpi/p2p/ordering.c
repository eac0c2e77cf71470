// A message never overtakes an earlier one, whichever protocols carry the two.
// @ranks 2
// @on shm two-copy inbox one-ring tcp rxe siw
#include "p2p.h"

enum { MESSAGES = 2 * PROTOCOLS * PROTOCOLS };

// Each size is followed by each size.
static int size_of(int message) {
    int pair = message / 2;
    return PROTOCOL_SIZES[message % 2 ? pair % PROTOCOLS : pair / PROTOCOLS];
}

static void send_all(enum arrival arrival) {
    struct outbox outbox = outbox_for(MESSAGES);
    if (arrival == EXPECTED) await_signal_from(1);
    for (int i = 0; i < MESSAGES; i++) post_pattern(&outbox, size_of(i), 1, 0, i + arrival);
    if (arrival == UNEXPECTED) signal_to(1);
    finish_sends(&outbox);
}

static void receive_all(enum arrival arrival) {
    MPI_Request requests[MESSAGES];
    char *buffers[MESSAGES];
    if (arrival == UNEXPECTED) await_signal_from(0);
    for (int i = 0; i < MESSAGES; i++) {
        buffers[i] = allocate(LARGEST_PROTOCOL_SIZE);
        MPI_Irecv(buffers[i], LARGEST_PROTOCOL_SIZE, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    }
    if (arrival == EXPECTED) signal_to(0);
    for (int i = MESSAGES - 1; i >= 0; i--) {
        MPI_Status status;
        MPI_Wait(&requests[i], &status);
        CHECK_STATUS(status, 0, 0, size_of(i));
        CHECK_PATTERN(buffers[i], size_of(i), i + arrival);
        free(buffers[i]);
    }
}

int main(void) {
    test_start();
    for (enum arrival arrival = EXPECTED; arrival <= UNEXPECTED; arrival++) {
        if (world_rank == 0) send_all(arrival);
        else receive_all(arrival);
    }
    return test_finish();
}
