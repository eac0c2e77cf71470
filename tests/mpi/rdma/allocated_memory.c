// When a buffer gets new pages at its old address, sends, receives and windows use the new pages.
// @ranks 2
// @on shm tcp rxe-connected siw
// @env WEFT_RDMA_EAGER_LIMIT=128K
#include <malloc.h>
#include <sys/mman.h>

#include "../check.h"

enum { BYTES = 5 << 16 };

static void pass(char *memory) {
    static uint64_t seed;
    if (world_rank == 0) {
        fill_pattern(memory, BYTES, ++seed);
        MPI_Send(memory, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(memory, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(memory, BYTES, ++seed);
    }
}

// Over RDMA the advice is refused while the window is registered. Either way a put must arrive.
static void discard_a_window(char *memory) {
    static char data[BYTES];
    MPI_Win window;
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int round = 0; round < 3; round++) {
        madvise(memory, BYTES, MADV_DONTNEED);
        fill_pattern(data, BYTES, round);
        MPI_Win_fence(0, window);
        MPI_Put(data, BYTES, MPI_BYTE, 1 - world_rank, 0, BYTES, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK_PATTERN(memory, BYTES, round);
    }
    MPI_Win_free(&window);
    CHECK_EQ(madvise(memory, BYTES, MADV_DONTNEED), 0);
}

int main(void) {
    char *memory;
    // Each block then has new pages, as a rule at the address of the one before.
    mallopt(M_MMAP_THRESHOLD, BYTES / 2);
    test_start();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int block = 0; block < 3; block++) {
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &memory);
        pass(memory);
        CHECK_EQ(madvise(memory, BYTES, MADV_DONTNEED), 0);
        pass(memory);
        if (block == 2) discard_a_window(memory);
        // The standard forbids `free` here, but programs call it.
        if (block == 0) free(memory);
        else MPI_Free_mem(memory);
    }
    return test_finish();
}
