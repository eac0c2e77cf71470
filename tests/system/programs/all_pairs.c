// Every pair of ranks exchanges checked messages at once: short ones, and then, with a few
// neighbours, long ones. `all_pairs ROUNDS`.
#include "../../mpi/check.h"

#define SHORT 1000
#define LONG 300000
#define NEIGHBOURS 2

// With the `peers` ranks on each side.
static void exchange(int peers, size_t bytes, int round) {
    char *sent = allocate(peers * bytes), *got = allocate(peers * bytes);
    MPI_Request *requests = allocate(2 * peers * sizeof *requests);
    for (int step = 0; step < peers; step++) {
        int to = (world_rank + step + 1) % world_size;
        int from = (world_rank + world_size - step - 1) % world_size;
        fill_pattern(sent + step * bytes, bytes, world_rank * world_size + to + round);
        MPI_Irecv(got + step * bytes, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, requests + step);
        MPI_Isend(sent + step * bytes, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD,
                  requests + peers + step);
    }
    MPI_Waitall(2 * peers, requests, MPI_STATUSES_IGNORE);
    for (int step = 0; step < peers; step++) {
        int from = (world_rank + world_size - step - 1) % world_size;
        CHECK_PATTERN(got + step * bytes, bytes, from * world_size + world_rank + round);
    }
    free(sent);
    free(got);
    free(requests);
}

int main(int argc, char **argv) {
    test_start();
    CHECK(argc == 2 && world_size > NEIGHBOURS);
    for (int round = 0; round < atoi(argv[1]); round++) {
        exchange(world_size - 1, SHORT, round);
        exchange(NEIGHBOURS, LONG, round);
    }
    return test_finish();
}
