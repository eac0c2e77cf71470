// Memory from MPI_Alloc_mem stays registered, but not once it is freed and its address is reused.
// @ranks 2
// @on rxe siw
// @long siw
#include <malloc.h>

#include "../check.h"

enum { BYTES = 300000, BLOCKS = 2, MESSAGES = 3 };

int main(void) {
    uint64_t seed = 0;
    // Each block then has new pages, as a rule at the address of the one before.
    mallopt(M_MMAP_THRESHOLD, BYTES / 2);
    test_start();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int block = 0; block < BLOCKS; block++) {
        char *memory;
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &memory);
        // The later messages lie within the first.
        for (int skipped = 0; skipped < MESSAGES; skipped++, seed++) {
            char *start = memory + skipped;
            int bytes = BYTES - skipped;
            if (world_rank == 0) {
                fill_pattern(start, bytes, seed);
                MPI_Send(start, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(start, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                CHECK_PATTERN(start, bytes, seed);
            }
        }
        MPI_Free_mem(memory);
    }
    return test_finish();
}
