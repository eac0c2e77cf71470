// Known calls, known bytes and a known wait, for the report and the trace.
#include <unistd.h>

#include "../../mpi/check.h"

int main(void) {
    test_start();
    char *data = allocate(MIB);
    // Short, eager and rendezvous messages, and enough of them for credit to be returned.
    const int sizes[] = {8, 10000, 1000000}, counts[] = {3000, 3000, 2};
    if (world_rank == 0) usleep(300000);
    for (int kind = 0; kind < LENGTH(sizes); kind++) {
        for (int i = 0; i < counts[kind]; i++) {
            if (world_rank == 0) MPI_Send(data, sizes[kind], MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            if (world_rank == 1)
                MPI_Recv(data, sizes[kind], MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    int is_there;
    for (int i = 0; i < 5000; i++) MPI_Iprobe(0, 1, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
    free(data);
    return test_finish();
}
