// Uses each kind of memory that Weft provides: `memory BYTES` sends that many from MPI_Alloc_mem
// round a ring, and puts them into a window of MPI_Win_allocate.
#include "../../mpi/check.h"

int main(int argc, char **argv) {
    test_start();
    CHECK_EQ(argc, 2);
    int bytes = atoi(argv[1]), next = (world_rank + 1) % world_size;
    int previous = (world_rank + world_size - 1) % world_size;
    char *data, *exposed;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &data);
    fill_pattern(data, bytes, world_rank);
    MPI_Sendrecv_replace(data, bytes, MPI_BYTE, next, 0, previous, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    CHECK_PATTERN(data, bytes, previous);

    MPI_Win window;
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(data, bytes, MPI_BYTE, previous, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK_PATTERN(exposed, bytes, world_rank);
    MPI_Win_free(&window);
    MPI_Free_mem(data);
    return test_finish();
}
