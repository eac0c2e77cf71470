// A message of more than 2^31 elements arrives whole, and its status counts them.
// @ranks 2
// @on shm tcp
// @abi standard
// @timeout 180
#include "p2p.h"

int main(void) {
    test_start();
    const MPI_Count elements = ((MPI_Count)1 << 31) + 4099;
    char *buffer = allocate(elements);
    if (world_rank == 0) {
        MPI_Request request;
        fill_pattern(buffer, elements, 3);
        MPI_Isend_c(buffer, elements, MPI_CHAR, 1, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Status status;
        MPI_Count large;
        int small;
        MPI_Recv_c(buffer, elements, MPI_CHAR, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_CHAR, &large);
        MPI_Get_count(&status, MPI_CHAR, &small);
        CHECK_EQ(large, elements);
        CHECK_EQ(small, MPI_UNDEFINED);
        CHECK_PATTERN(buffer, elements, 3);
    }
    free(buffer);
    return test_finish();
}
