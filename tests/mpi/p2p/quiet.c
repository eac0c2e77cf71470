// A rank outside MPI is woken at most twice a second, and still makes progress for its peers.
// @ranks 2
// @on shm one-ring tcp in-memory connected
// @args plain
// @args window
#define _GNU_SOURCE
#include "p2p.h"

#include <sys/resource.h>

enum { SECONDS = 2, TRIES = 15, MESSAGES = 3000, BYTES = 4096, BUSY_MESSAGES = 200 };

// Of all threads but this one. Those of the test's own device count too.
static long wake_ups(void) {
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

// Set-up and acknowledgements may take a while to end on a busy machine.
static void await_quiet(void) {
    long count = 0;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        usleep(200000);
        const long before = wake_ups();
        sleep(SECONDS);
        count = wake_ups() - before;
        if (count <= 2L * SECONDS) return;
    }
    FAIL("%ld wake-ups in %d s", count, SECONDS);
}

// The sends outgrow the path's buffers, and their rank makes no call that polls.
static void send_from_outside(void) {
    static MPI_Request requests[MESSAGES];
    char *data = new_pattern(BYTES, 1);
    if (world_rank == 0) {
        for (int i = 0; i < MESSAGES; i++)
            MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        leave_mark(0);
        await_mark(1);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    } else {
        await_mark(0);
        for (int i = 0; i < MESSAGES; i++) {
            memset(data, 0, BYTES);
            MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, BYTES, 1);
        }
        leave_mark(1);
    }
    free(data);
}

static void serve_from_outside(void) {
    long counter = 40;
    MPI_Win window;
    MPI_Win_create(&counter, sizeof counter, 1, MPI_INFO_NULL, WORLD, &window);
    await_quiet();
    if (world_rank == 0) {
        leave_mark(0);
        await_mark(1);
    } else if (world_rank == 1) {
        long two = 2, before = 0;
        await_mark(0);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Fetch_and_op(&two, &before, MPI_LONG, 0, 0, MPI_SUM, window);
        MPI_Win_unlock(0, window);
        CHECK_EQ(before, 40);
        leave_mark(1);
    }
    MPI_Win_free(&window);
    CHECK_EQ(counter, world_rank == 0 ? 42 : 40);
}

int main(int argc, char **argv) {
    test_start();
    // Enough for every pair to count as busy, and then to be demoted.
    for (int i = 0; i < BUSY_MESSAGES * world_size; i++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (world_rank + i) % world_size, 0, NULL, 0, MPI_BYTE,
                     MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    if (argc > 1 && strcmp(argv[1], "window") == 0) {
        serve_from_outside();
    } else {
        await_quiet();
        send_from_outside();
    }
    return test_finish();
}
