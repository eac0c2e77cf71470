// A call after MPI has ended says so, whatever the error handlers were.
// @ranks 1
// @on shm
// @status failure
// @prints MPI_Comm_rank: called after MPI was finalized
#include "errors.h"

int main(void) {
    test_start();
    return_errors();
    MPI_Finalize();
    MPI_Comm_rank(WORLD, &world_rank);
    return 0;
}
