// Passes a checked message round the ranks, then says which MPI did it and from which file.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "../../mpi/check.h"

int main(void) {
    test_start();
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    char *buffer = allocate(MIB);
    MPI_Status status;
    fill_pattern(buffer, MIB, world_rank);
    MPI_Sendrecv_replace(buffer, MIB, MPI_BYTE, next, 0, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD,
                         &status);
    CHECK_EQ(status.MPI_SOURCE, previous);
    CHECK_PATTERN(buffer, MIB, previous);

    // On one host, only a nonblocking send is read in place.
    char *returned = allocate(MIB);
    MPI_Request request;
    MPI_Isend(buffer, MIB, MPI_BYTE, previous, 1, MPI_COMM_WORLD, &request);
    MPI_Recv(returned, MIB, MPI_BYTE, next, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PATTERN(returned, MIB, world_rank);
    free(returned);
    free(buffer);

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    Dl_info library;
    MPI_Get_library_version(version, &length);
    CHECK(dladdr(dlsym(RTLD_NEXT, "MPI_Init"), &library));
    char *file = realpath(library.dli_fname, NULL);
    printf("rank %d of %d: %.*s in %s\n", world_rank, world_size, (int)strcspn(version, " \n"),
           version, file);
    free(file);
    return test_finish();
}
