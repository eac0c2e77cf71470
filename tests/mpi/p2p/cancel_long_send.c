// A long send that no receive has matched can be cancelled, whether its data is read or copied.
// @ranks 2
// @on shm tcp in-memory connected
#include "p2p.h"

int main(void) {
    static const int SIZES[] = {140000, 262144, 3000000};
    test_start();
    // The path is chosen by the time that the long sends start.
    MPI_Barrier(WORLD);
    for (int i = 0; i < LENGTH(SIZES); i++) {
        if (world_rank == 0) {
            MPI_Request request;
            MPI_Status status;
            int is_cancelled = 0;
            void *buffer = new_pattern(SIZES[i], 1);
            MPI_Isend(buffer, SIZES[i], MPI_BYTE, 1, 0, WORLD, &request);
            signal_to(1);
            await_signal_from(1);
            MPI_Cancel(&request);
            MPI_Wait(&request, &status);
            MPI_Test_cancelled(&status, &is_cancelled);
            CHECK(is_cancelled);
            free(buffer);
            signal_to(1);
            send_pattern(SIZES[i], 1, 0, 2);
        } else {
            await_signal_from(0);
            signal_to(0);
            await_signal_from(0);
            receive_pattern(SIZES[i], 0, 0, 2);
        }
    }
    return test_finish();
}
