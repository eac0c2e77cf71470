// Each rank of the first half sends checked messages to one of the second: one that is sent at
// once, and one that waits for its receive. With `both-ways`, they cross with that rank's own.
#include "../../mpi/check.h"

int main(int argc, char **argv) {
    static char sent[1 << 20], received[1 << 20];
    test_start();
    CHECK_EQ(argc, 2);
    int peer = (world_rank + world_size / 2) % world_size;
    int is_both = !strcmp(argv[1], "both-ways");
    int to = is_both || world_rank < peer ? peer : MPI_PROC_NULL;
    int from = is_both || world_rank > peer ? peer : MPI_PROC_NULL;
    for (int bytes = 1 << 16; bytes <= 1 << 20; bytes <<= 4) {
        fill_pattern(sent, bytes, world_rank + bytes);
        MPI_Sendrecv(sent, bytes, MPI_BYTE, to, 0, received, bytes, MPI_BYTE, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (from == peer) CHECK_PATTERN(received, bytes, peer + bytes);
    }
    return test_finish();
}
