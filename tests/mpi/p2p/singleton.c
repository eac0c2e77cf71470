// A program started with no launcher is a job of one rank, which can send to itself.
// @ranks singleton 1
// @on shm
#include "../check.h"

int main(void) {
    test_start();
    CHECK_EQ(world_size, 1);
    CHECK_EQ(world_rank, 0);

    char *sent = allocate(MIB), *received = allocate(MIB);
    fill_pattern(sent, MIB, 1);
    MPI_Sendrecv(sent, MIB, MPI_BYTE, 0, 0, received, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_PATTERN(received, MIB, 1);

    free(sent);
    free(received);
    return test_finish();
}
