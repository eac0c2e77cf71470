// The calls that nearly every MPI program makes. `cargo xtask order` records the code that they run.
#include <mpi.h>

enum { RANKS = 2, LONGEST = 1 << 16 };

static double out[RANKS * LONGEST], in[RANKS * LONGEST];

static void communicate(MPI_Comm comm, int count) {
    int rank, size;
    MPI_Request requests[2];
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    if (rank == 0) MPI_Send(out, count, MPI_DOUBLE, next, 0, comm);
    MPI_Recv(in, count, MPI_DOUBLE, previous, 0, comm, MPI_STATUS_IGNORE);
    if (rank != 0) MPI_Send(out, count, MPI_DOUBLE, next, 0, comm);
    MPI_Irecv(in, count, MPI_DOUBLE, previous, 0, comm, &requests[0]);
    MPI_Isend(out, count, MPI_DOUBLE, next, 0, comm, &requests[1]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    MPI_Barrier(comm);
    MPI_Bcast(in, count, MPI_DOUBLE, 0, comm);
    MPI_Reduce(out, in, count, MPI_DOUBLE, MPI_SUM, 0, comm);
    MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_MAX, comm);
    MPI_Gather(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, 0, comm);
    MPI_Allgather(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, comm);
    MPI_Alltoall(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, comm);
}

int main(int argc, char **argv) {
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Wtime();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int count = 1; count <= LONGEST; count *= 16) communicate(comm, count);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
