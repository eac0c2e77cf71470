// An alltoall under a limit on open files. `descriptors soft N` and `descriptors hard N` leave room
// for N more files than are open before MPI_Init. After `descriptors select`, with the usual soft
// limit nearly used up, the program's next file must still be one that select() can take.
// `descriptors late N` uses up all but N of its files after MPI_Init.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include "../../mpi/check.h"

static int open_one(void) {
    int file = open("/dev/null", O_RDONLY);
    CHECK(file >= 0);
    return file;
}

// The lowest limit with room for this many more. A launcher may leave gaps among those open.
static rlim_t limit_with_room(int room) {
    int file = 0;
    for (; room > 0; file++) room -= fcntl(file, F_GETFD) < 0;
    return (rlim_t)file;
}

int main(int argc, char **argv) {
    struct rlimit limit;
    CHECK(argc > 1 && getrlimit(RLIMIT_NOFILE, &limit) == 0);
    int selects = !strcmp(argv[1], "select");
    int is_late = !strcmp(argv[1], "late");
    limit.rlim_cur = selects || is_late ? FD_SETSIZE : limit_with_room(atoi(argv[2]));
    if (!strcmp(argv[1], "hard") || is_late) limit.rlim_max = limit.rlim_cur;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    while (selects && open_one() < FD_SETSIZE - 30) continue;

    test_start();
    while (is_late && limit_with_room(atoi(argv[2])) < FD_SETSIZE) open_one();
    int *sent = allocate(world_size * sizeof *sent), *got = allocate(world_size * sizeof *got);
    MPI_Request *requests = allocate(2 * world_size * sizeof *requests);
    for (int peer = 0; peer < world_size; peer++) {
        sent[peer] = world_rank * world_size + peer;
        MPI_Irecv(got + peer, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, requests + 2 * peer);
        MPI_Isend(sent + peer, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, requests + 2 * peer + 1);
    }
    MPI_Waitall(2 * world_size, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < world_size; peer++)
        CHECK_EQ(got[peer], peer * world_size + world_rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (selects) CHECK(open_one() < FD_SETSIZE);
    free(sent);
    free(got);
    free(requests);
    return test_finish();
}
