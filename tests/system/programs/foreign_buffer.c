// Loads the library argv[1], and sends from its variable argv[2], or from an address of Intel's.
#include <dlfcn.h>

#include "../../mpi/check.h"

int main(int argc, char **argv) {
    int got = 1;
    test_start();
    CHECK_EQ(argc, 3);
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK_MSG(library != NULL, "%s", dlerror());
    void *buffer = strcmp(argv[2], "upper") ? dlsym(library, argv[2]) : (void *)0xff00fffffff00000;
    MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    MPI_Sendrecv(buffer, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    CHECK_EQ(got, 0);
    return test_finish();
}
