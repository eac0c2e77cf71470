// Making windows connects no ranks. Then rank 0 is busy with each other rank in turn, twice over,
// and must each time come to reach its window while that rank is stopped.
#include <signal.h>
#include <unistd.h>

#include "../../mpi/check.h"
#include "sockets.h"

#define LEN (32 * KIB)
#define ROUNDS 40

static void await_stop(int pid) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    while (state != 'T') {
        FILE *file = fopen(path, "r");
        CHECK(file != NULL && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
}

// Only RDMA can complete a get with no help from its target.
static int reads_while_stopped(MPI_Win win, int target, int pid, size_t len, int seed) {
    static char got[LEN];
    int is_done = 0;
    MPI_Request request;
    CHECK_EQ(kill(pid, SIGSTOP), 0);
    await_stop(pid);
    MPI_Rget(got, len, MPI_BYTE, target, 0, len, MPI_BYTE, win, &request);
    for (double end = MPI_Wtime() + 0.1; !is_done && MPI_Wtime() < end;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CHECK_EQ(kill(pid, SIGCONT), 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PATTERN(got, len, seed);
    return is_done;
}

static void become_busy(MPI_Win win, int target, int pid, size_t len) {
    static char data[LEN];
    for (int round = 0; round < ROUNDS; round++) {
        fill_pattern(data, len, round);
        for (int i = 0; i < 50; i++) {
            MPI_Put(data, len, MPI_BYTE, target, 0, len, MPI_BYTE, win);
            MPI_Win_flush(target, win);
        }
        if (reads_while_stopped(win, target, pid, len, round)) return;
    }
    FAIL("%zu bytes never went to rank %d by RDMA", len, target);
}

int main(void) {
    test_start();
    MPI_Win win, other;
    char *base, own[8];
    int pid = getpid(), pids[world_size];
    MPI_Allgather(&pid, 1, MPI_INT, pids, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Win_allocate(LEN, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &other);
    // A queue pair is set up over a socket, which stays.
    CHECK_EQ(count_connections(), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        MPI_Win_lock_all(0, win);
        for (int pass = 0; pass < 2; pass++)
            for (int target = 1; target < world_size; target++)
                become_busy(win, target, pids[target], pass == 0 ? LEN : 8);
        CHECK(count_connections() > 0);
        MPI_Win_unlock_all(win);
    }
    MPI_Win_free(&other);
    MPI_Win_free(&win);
    return test_finish();
}
