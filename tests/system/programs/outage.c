// Prints `ready`, and then goes through an outage that lasts from when the file `cut` exists until
// the file `restored` does. Rank r talks to the rank half the job away. After the cut, `outage
// talk` prints much and exchanges checked data. In `first` the odd ranks talk for the first time,
// and in `all_first` all do. In `last` one message goes just before MPI_Finalize, and in `finalize`
// none does. In `idle` the ranks never talk.
#include <unistd.h>

#include "../../mpi/check.h"

enum { BYTES = 200000 };

static int exists(const char *name) { return access(name, F_OK) == 0; }

// True if either rank has seen the network restored.
static int exchange(int peer, int round) {
    static char data[BYTES];
    int ours = exists("restored"), theirs;
    fill_pattern(data, BYTES, round + world_rank);
    MPI_Sendrecv_replace(data, BYTES, MPI_BYTE, peer, 0, peer, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    CHECK_PATTERN(data, BYTES, round + peer);
    MPI_Sendrecv(&ours, 1, MPI_INT, peer, 1, &theirs, 1, MPI_INT, peer, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return ours || theirs;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    CHECK_EQ(argc, 2);
    int peer = (world_rank + world_size / 2) % world_size;
    int is_late = !strcmp(argv[1], "all_first") || (!strcmp(argv[1], "first") && world_rank % 2);
    if (!is_late && strcmp(argv[1], "idle")) exchange(peer, 0);
    if (world_rank == 0) puts("ready");
    fflush(stdout);
    while (!exists("cut")) usleep(100000);
    if (!strcmp(argv[1], "talk")) {
        // Far more than the launcher holds, so that a rank which is cut off blocks here.
        for (int line = 0; line < 20000; line++) printf("line %d %0200d\n", world_rank, line);
        for (int round = 1; !exchange(peer, round); round++) usleep(100000);
    } else if (is_late) {
        exchange(peer, 1);
    } else if (!strcmp(argv[1], "last")) {
        int word = world_rank == 0 ? 42 : 0;
        if (world_rank == 0) MPI_Send(&word, 1, MPI_INT, peer, 2, MPI_COMM_WORLD);
        if (peer == 0) MPI_Recv(&word, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(word, 42);
    }
    MPI_Finalize();
    if (world_rank == 0) puts("finished");
    return 0;
}
