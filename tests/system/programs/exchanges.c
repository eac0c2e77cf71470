// Sends one `malloc` buffer to and fro 1,000 times. The argument is a command that each rank runs
// after the first exchange and after the last.
#include "../../mpi/check.h"

enum { BYTES = 5 * 4096 };

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    char *buffer = allocate(BYTES);
    test_start();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 1000; i++) {
        if (i % 2 == world_rank) {
            fill_pattern(buffer, BYTES, i);
            MPI_Send(buffer, BYTES, MPI_BYTE, 1 - world_rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, BYTES, MPI_BYTE, 1 - world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(buffer, BYTES, i);
        }
        if (i == 0 || i == 999) CHECK_EQ(system(argv[1]), 0);
    }
    return test_finish();
}
