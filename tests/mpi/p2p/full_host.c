// After every pair of a full host has exchanged long messages, a rank has little memory, few
// descriptors, and at most one more mapping for each peer.
// @ranks 128
// @on shm
// @timeout 300
#include "host.h"

enum { ROUNDS = 2, BYTES = 60000, MOST_KIB = 2560, MOST_FILES = 8, OTHER_MAPPINGS = 16 };

static void exchange_with_all(int round) {
    static char out[BYTES], in[BYTES];
    for (int distance = 1; distance < world_size; distance++) {
        int to = (world_rank + distance) % world_size;
        int from = (world_rank + world_size - distance) % world_size;
        fill_pattern(out, BYTES, round + world_rank * world_size + to);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, to, 0, in, BYTES, MPI_BYTE, from, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, BYTES, round + from * world_size + world_rank);
    }
}

int main(void) {
    test_start();
    int files = open_files(), mappings = mappings_named("");
    for (int round = 0; round < ROUNDS; round++) exchange_with_all(round);
    MPI_Barrier(WORLD);
    // A shared page is divided among the processes that map it, so the sum counts it once.
    long own[] = {kib_in("/proc/self/smaps_rollup", "Pss:"), kib_in("/proc/self/status", "VmPTE:")};
    long sums[LENGTH(own)];
    MPI_Allreduce(own, sums, LENGTH(own), MPI_LONG, MPI_SUM, WORLD);
    long pages = sums[0] / world_size, tables = sums[1] / world_size;
    if (world_rank == 0) printf("KiB a rank: %ld of pages, %ld of page tables\n", pages, tables);
    CHECK_MSG(pages + tables < MOST_KIB, "a rank takes %ld KiB", pages + tables);
    CHECK_MSG(open_files() <= files + MOST_FILES, "%d files are open", open_files());
    CHECK_MSG(mappings_named("") <= mappings + world_size + OTHER_MAPPINGS,
              "the mappings grew from %d to %d", mappings, mappings_named(""));
    return test_finish();
}
