// Prints MPI_APPNUM, which must be set.
#include "../../mpi/check.h"

int main(void) {
    int *number, is_set;
    test_start();
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_set);
    CHECK(is_set);
    printf("rank %d has appnum %d\n", world_rank, *number);
    return test_finish();
}
