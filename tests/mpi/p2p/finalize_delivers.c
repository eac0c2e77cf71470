// Messages whose sender has gone into MPI_Finalize still reach a receiver that comes late.
// @ranks 2
// @on shm two-copy inbox tcp rxe siw
#include "p2p.h"

int main(void) {
    static char buffers[PROTOCOLS][LARGEST_PROTOCOL_SIZE];
    test_start();
    if (world_rank == 0) {
        for (int i = 0; i < PROTOCOLS; i++) {
            MPI_Request request;
            fill_pattern(buffers[i], PROTOCOL_SIZES[i], i);
            MPI_Isend(buffers[i], PROTOCOL_SIZES[i], MPI_BYTE, 1, i, WORLD, &request);
            MPI_Request_free(&request);
        }
        leave_mark(0);
    } else {
        await_mark(0);
        usleep(200 * 1000);
        for (int i = 0; i < PROTOCOLS; i++) receive_pattern(PROTOCOL_SIZES[i], 0, i, i);
    }
    return test_finish();
}
