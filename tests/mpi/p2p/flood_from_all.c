// A receiver keeps to its limit when every rank of a large job floods it at once.
// @ranks 64
// @on shm mixed
// @env WEFT_UNEXPECTED_LIMIT=4M
#include "host.h"

// Unchecked, they would take eighteen times the limit.
enum { MESSAGES = 300, BYTES = 4000, LIMIT = 4 << 20 };

static void withstand(size_t heap_before, MPI_Comm quiet) {
    int found;
    size_t grown = 0;
    // It goes on for a while after the pool has filled.
    for (double end = MPI_Wtime() + 60; MPI_Wtime() < end;) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, quiet, &found, MPI_STATUS_IGNORE);
        if (grown < LIMIT / 2) end = MPI_Wtime() + 0.3;
        grown = heap_in_use() - heap_before;
    }
    CHECK_MSG(grown < LIMIT + LIMIT / 8, "the heap grew by %zu bytes", grown);
    for (int i = 0; i < MESSAGES; i++)
        for (int from = 1; from < world_size; from++) receive_pattern(BYTES, from, 0, from + i);
}

int main(void) {
    test_start();
    MPI_Comm quiet;
    MPI_Comm_dup(WORLD, &quiet);
    // Connections are made first, so that their buffers are not taken for the flood.
    for (int rank = 1; rank < world_size && world_rank == 0; rank++) await_signal_from(rank);
    if (world_rank != 0) signal_to(0);
    size_t heap_before = heap_in_use();
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        withstand(heap_before, quiet);
    } else {
        struct outbox outbox = outbox_for(MESSAGES);
        for (int i = 0; i < MESSAGES; i++) post_pattern(&outbox, BYTES, 0, 0, world_rank + i);
        finish_sends(&outbox);
    }
    return test_finish();
}
