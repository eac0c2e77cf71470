// Rank 0 runs under callgrind, and has it write a profile of a poll that finds nothing. Before
// that, all pairs exchange long messages, and a stencil's worth of peers keep rank 0 busy.
#include <valgrind/callgrind.h>

#include "../../mpi/p2p/p2p.h"

enum { BYTES = 60000, NEIGHBOURS = 26, BURST = 2000, EMPTY_POLLS = 40000, TRIES = 12 };

static void poll_once(void) {
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
}

int main(void) {
    static char out[BYTES], in[BYTES];
    test_start();
    for (int distance = 1; distance < world_size; distance++)
        MPI_Sendrecv(out, BYTES, MPI_BYTE, (world_rank + distance) % world_size, 0, in, BYTES,
                     MPI_BYTE, (world_rank + world_size - distance) % world_size, 0, WORLD,
                     MPI_STATUS_IGNORE);
    for (int i = 0; i < BURST; i++)
        for (int from = 1; from <= NEIGHBOURS && from < world_size; from++) {
            if (world_rank == from) signal_to(0);
            if (world_rank == 0) await_signal_from(from);
        }
    if (world_rank == 0) {
        for (int i = 0; i < EMPTY_POLLS; i++) poll_once();
        for (int i = 0; i < TRIES; i++) {
            CALLGRIND_ZERO_STATS;
            poll_once();
            CALLGRIND_DUMP_STATS_AT("MPI_Iprobe");
        }
    }
    MPI_Barrier(WORLD);
    return test_finish();
}
