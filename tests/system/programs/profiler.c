// A PMPI profiler. Weft must call none of these itself, or the counts would be too high.
#include <mpi.h>
#include <stdio.h>

static int exchanges, sends;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buffer, count, type, dest, tag, comm);
}

int MPI_Sendrecv_replace(void *buffer, int count, MPI_Datatype type, int dest, int send_tag,
                         int source, int receive_tag, MPI_Comm comm, MPI_Status *status) {
    exchanges += comm == MPI_COMM_WORLD && type == MPI_BYTE;
    return PMPI_Sendrecv_replace(buffer, count, type, dest, send_tag, source, receive_tag, comm,
                                 status);
}

int MPI_Finalize(void) {
    int result = PMPI_Finalize();
    printf("profile: %d exchanges, %d sends\n", exchanges, sends);
    return result;
}
