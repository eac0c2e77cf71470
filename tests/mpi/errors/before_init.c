// A call before MPI has started says so.
// @ranks singleton 2
// @on shm
// @status failure
// @prints MPI_Comm_rank: called before MPI_Init
#include "errors.h"

int main(void) {
    MPI_Comm_rank(WORLD, &world_rank);
    return 0;
}
