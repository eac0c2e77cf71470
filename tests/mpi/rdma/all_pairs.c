// One word between all pairs of 12 ranks a host goes as datagrams: it takes no TCP connection, and
// at most 4 queue pairs a rank.
// @ranks 24
// @on in-memory rxe
// @abi standard
#include "rdma.h"
#include "sockets.h"

// As the kernel counts them.
static int count_queue_pairs(void) {
    char command[100];
    int count;
    snprintf(command, sizeof command,
             "PATH=/usr/sbin:/usr/bin rdma resource show qp pid %d | wc -l", getpid());
    FILE *answer = popen(command, "r");
    CHECK(answer && fscanf(answer, "%d", &count) == 1 && pclose(answer) == 0);
    return count;
}

int main(void) {
    test_start();
    for (int distance = 1; distance < world_size; distance++) {
        int to = (world_rank + distance) % world_size, word = world_rank * world_size + to;
        int from = (world_rank + world_size - distance) % world_size;
        MPI_Sendrecv_replace(&word, 1, MPI_INT, to, 0, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(word, from * world_size + world_rank);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(note_connections(), 0);
    if (in_lab()) {
        int queue_pairs = count_queue_pairs();
        CHECK_MSG(queue_pairs >= 1 && queue_pairs <= 4, "%d queue pairs", queue_pairs);
    }
    // The count would have shown one, as it does for a pair that is busy.
    MPI_Barrier(MPI_COMM_WORLD);
    int is_busy = world_rank % (world_size / 2) == 0,
        other = (world_rank + world_size / 2) % world_size;
    for (int round = 0, is_connected = 0; is_busy && !is_connected; round++) {
        CHECK_MSG(round < 100000, "a busy pair has no connection");
        int ours = note_connections() > 0, theirs = ours;
        MPI_Sendrecv_replace(&theirs, 1, MPI_INT, other, 1, other, 1, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        is_connected = ours && theirs;
    }
    return test_finish();
}
