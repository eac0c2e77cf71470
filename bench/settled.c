// Preloaded into other people's benchmarks, so that they too run as placement.h says.
#include <mpi.h>

#include "placement.h"

static int settled(int code) {
    int rank, ranks;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    placement_open(rank, ranks);
    PMPI_Barrier(MPI_COMM_WORLD);
    placement_settle();
    return code;
}

int MPI_Init(int *argc, char ***argv) { return settled(PMPI_Init(argc, argv)); }

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return settled(PMPI_Init_thread(argc, argv, required, provided));
}

int MPI_Finalize(void) {
    PMPI_Barrier(MPI_COMM_WORLD);
    if (!placement_holds()) puts("the cores have moved");
    return PMPI_Finalize();
}
