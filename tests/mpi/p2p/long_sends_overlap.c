// A long nonblocking send arrives whole however much of the time its sender spends inside MPI:
// all of it, none, or a changing share. On one host, both ends divide the copying between them.
// The number of cores, which is the argument, decides how.
// @ranks 2 4
// @on shm
// @args 1
// @args 64
#include <signal.h>

#include "p2p.h"

static const int SIZES[] = {128 * KIB + 1, 160 * KIB, 256 * KIB - 1, MIB + 13, 9 * MIB + 32767};

static long cores;

long sysconf(int name) {
    extern long __sysconf(int);
    return name == _SC_NPROCESSORS_ONLN && cores ? cores : __sysconf(name);
}

// A stopped process has no service thread either.
static void sender_is_stopped(int bytes, int senders_pid) {
    if (world_rank == 0) {
        struct outbox outbox = outbox_for(2);
        post_pattern(&outbox, bytes, 1, 0, 1);
        post_pattern(&outbox, bytes, 1, 0, 2);
        raise(SIGSTOP);
        finish_sends(&outbox);
        return;
    }
    if (world_rank > 1) return;
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", senders_pid);
    while (state != 'T') {
        FILE *file = fopen(path, "r");
        CHECK(file != NULL && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
    receive_pattern(bytes, 0, 0, 1);
    receive_pattern(bytes, 0, 0, 2);
    CHECK_EQ(kill(senders_pid, SIGCONT), 0);
}

static void compute_for(int microseconds) {
    for (double end = MPI_Wtime() + microseconds * 1e-6; MPI_Wtime() < end;) {
    }
}

// Each send's buffer is overwritten the moment that it completes, and short messages go in between.
static void all_come_and_go(int bytes, int pause) {
    enum { MESSAGES = 3 };
    int to[MESSAGES], from[MESSAGES];
    char *buffers[2 * MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        int distance = 1 + i % (world_size - 1);
        to[i] = (world_rank + distance) % world_size;
        from[i] = (world_rank + world_size - distance) % world_size;
        buffers[i] = new_pattern(bytes, pause + 10 * i + world_rank);
        buffers[MESSAGES + i] = memset(allocate(bytes + FENCE), FENCE_BYTE, bytes + FENCE);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(buffers[MESSAGES + i], bytes, MPI_BYTE, from[i], 0, WORLD,
                  &requests[MESSAGES + i]);
        MPI_Isend(buffers[i], bytes, MPI_BYTE, to[i], 0, WORLD, &requests[i]);
        send_pattern(3000, to[i], 1, i);
    }
    for (int left = 2 * MESSAGES, turn = 0; left > 0; turn++) {
        int index, is_done;
        MPI_Testany(2 * MESSAGES, requests, &index, &is_done, MPI_STATUS_IGNORE);
        left -= is_done;
        if (is_done && index < MESSAGES) memset(buffers[index], 0, bytes);
        if (turn % 3 == world_rank % 3) compute_for(pause);
    }
    for (int i = 0; i < MESSAGES; i++) {
        receive_pattern(3000, from[i], 1, i);
        CHECK_PATTERN(buffers[MESSAGES + i], bytes, pause + 10 * i + from[i]);
        CHECK(is_fence(buffers[MESSAGES + i] + bytes));
        free(buffers[i]);
        free(buffers[MESSAGES + i]);
    }
}

int main(int argc, char **argv) {
    static const int pauses[] = {0, 3, 20, 300};
    CHECK_EQ(argc, 2);
    cores = atoi(argv[1]);
    test_start();
    int senders_pid = getpid();
    MPI_Bcast(&senders_pid, 1, MPI_INT, 0, WORLD);
    for (int size = 0; size < LENGTH(SIZES); size++) {
        MPI_Barrier(WORLD);
        sender_is_stopped(SIZES[size], senders_pid);
        for (int pause = 0; pause < LENGTH(pauses); pause++)
            all_come_and_go(SIZES[size], pauses[pause]);
    }
    return test_finish();
}
