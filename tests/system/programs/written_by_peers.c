// Reads fresh memory that other ranks have filled, for valgrind to watch.
#include "../../mpi/check.h"

int main(void) {
    test_start();
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    char *sent = allocate(MIB), *got = malloc(MIB), *window_memory = malloc(MIB);
    fill_pattern(sent, MIB, world_rank);

    // One at a time, so that the sender is free to help with the copy.
    for (int sender = 0; sender < world_size; sender++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (sender == world_rank) MPI_Isend(sent, MIB, MPI_BYTE, next, 0, MPI_COMM_WORLD, &request);
        if (sender == previous)
            MPI_Irecv(got, MIB, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_PATTERN(got, MIB, previous);

    MPI_Win window;
    MPI_Win_create(window_memory, MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(sent, MIB, MPI_BYTE, next, 0, MIB, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK_PATTERN(window_memory, MIB, previous);
    MPI_Win_free(&window);
    free(window_memory);
    free(got);
    free(sent);
    return test_finish();
}
