// A flooded receiver holds little more than its limit, and can still receive the last message of
// the flood first.
// @ranks 2 4
// @on shm two-copy one-ring tcp mixed rxe siw
// @long siw gpu-tcp gpu-connected
// @env WEFT_UNEXPECTED_LIMIT=1048576
#include "host.h"

// Small enough that every transport would send it eagerly.
enum { BYTES = 4000, LAST_TAG = 1 };

static void flood(int messages) {
    struct outbox outbox = outbox_for(messages + 1);
    for (int i = 0; i < messages; i++) post_pattern(&outbox, BYTES, 0, 0, world_rank + i);
    post_pattern(&outbox, BYTES, 0, LAST_TAG, world_rank);
    finish_sends(&outbox);
}

static void withstand(int messages, size_t heap_before) {
    for (int from = 1; from < world_size; from++) receive_pattern(BYTES, from, LAST_TAG, from);

    // Every message is waiting now. Past the limit only its envelope may be here.
    size_t heap = heap_in_use(), flooded = (size_t)(world_size - 1) * messages * BYTES;
    CHECK_MSG(heap < heap_before + MIB + flooded / 4,
              "the heap grew by %zu bytes in a flood of %zu", heap - heap_before, flooded);

    for (int i = 0; i < messages; i++)
        for (int from = 1; from < world_size; from++) receive_pattern(BYTES, from, 0, from + i);
}

int main(void) {
    test_start();
    int messages = in_lab() ? 1500 : 10000;
    // Connections are made first, so that their buffers are not taken for the flood.
    for (int rank = 1; rank < world_size && world_rank == 0; rank++) await_signal_from(rank);
    if (world_rank != 0) signal_to(0);
    // The second flood finds out whether the first one's accounts were settled.
    for (int round = 0; round < 2; round++) {
        size_t heap_before = heap_in_use();
        MPI_Barrier(WORLD);
        if (world_rank == 0) withstand(messages, heap_before);
        else flood(messages);
    }
    return test_finish();
}
