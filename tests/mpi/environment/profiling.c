// A program can replace an MPI function and reach the real one through PMPI_. The library never
// calls the replacement itself.
// @ranks 2
// @on shm
#include "../check.h"

static int sends;

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buf, count, type, dest, tag, comm);
}

int main(void) {
    test_start();
    int other = 1 - world_rank, value = -1;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&world_rank, 1, MPI_INT, other, 0, MPI_COMM_WORLD);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(value, other);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(value, world_rank);
    CHECK_EQ(sends, 1);
    return test_finish();
}
