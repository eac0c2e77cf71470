// Tens of thousands of waiting receives, then of waiting messages, matched from the far end.
// @ranks 2
// @on shm tcp rxe siw
#include "p2p.h"

static void match_in_reverse(enum arrival arrival, int depth) {
    int *values = allocate(depth * sizeof(int));
    MPI_Request *requests = allocate(depth * sizeof(MPI_Request));
    if (world_rank == 0) {
        if (arrival == EXPECTED) await_signal_from(1);
        for (int tag = 0; tag < depth; tag++) {
            values[tag] = 3 * tag + 1;
            MPI_Isend(&values[tag], 1, MPI_INT, 1, tag, WORLD, &requests[tag]);
        }
        if (arrival == UNEXPECTED) signal_to(1);
    } else {
        if (arrival == UNEXPECTED) await_signal_from(0);
        for (int tag = depth - 1; tag >= 0; tag--)
            MPI_Irecv(&values[tag], 1, MPI_INT, tag % 2 ? 0 : MPI_ANY_SOURCE, tag, WORLD,
                      &requests[tag]);
        if (arrival == EXPECTED) signal_to(0);
    }
    MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; tag < depth; tag++) CHECK_EQ(values[tag], 3 * tag + 1);
    free(requests);
    free(values);
}

int main(void) {
    test_start();
    int depth = in_lab() ? 3000 : 30000;
    match_in_reverse(EXPECTED, depth);
    match_in_reverse(UNEXPECTED, depth);
    return test_finish();
}
