// Preloaded into other people's benchmarks, so that they too run as placement.h says.
#include "placement.h"

static int settled(int code) {
    placement_open();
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
