// Passes a barrier, and names the ranks that then have a connection to another host. If the ranks
// know the hosts, that is one on each.
#include <mpi.h>
#include <stdio.h>

#include "sockets.h"

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (count_connections() > 0) printf("%d\n", rank);
    return MPI_Finalize();
}
