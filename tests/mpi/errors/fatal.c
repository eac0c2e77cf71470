// The default handler ends the whole job, and says what was wrong.
// @ranks 2
// @on shm
// @status failure
// @prints MPI_Send: dest is 9, but it must be from 0 to 1 (MPI_ERR_RANK)
#include "errors.h"

int main(void) {
    test_start();
    if (world_rank == 1) MPI_Send(NULL, 0, MPI_INT, 9, 0, WORLD);
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    return test_finish();
}
