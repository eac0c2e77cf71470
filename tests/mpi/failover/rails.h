// For tests that cut the lab's rails under checked traffic. Rank 0 is on node1, and rank 1 on
// node2.
#ifndef RAILS_H
#define RAILS_H

#include "../rdma/rdma.h"

enum { WINDOW_BYTES = 300000, COUNTS = 20 };

static struct {
    MPI_Win window;
    struct {
        char data[WINDOW_BYTES];
        int64_t count;
    } memory;
    int64_t rounds;
    const char *command;
} traffic;

// The bytes that an interface of this guest has received.
static inline long long received_by(const char *interface) {
    char path[100];
    long long bytes;
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_bytes", interface);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%lld", &bytes) == 1);
    fclose(file);
    return bytes;
}

static inline void start_traffic(void) {
    test_start();
    MPI_Win_create(&traffic.memory, sizeof traffic.memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &traffic.window);
    MPI_Win_fence(0, traffic.window);
}

static inline void run_command(void) {
    if (traffic.command) shell(traffic.command);
}

// Sends messages, a put and increments to the other rank, and checks what comes from it. A rank
// with a `command` runs it while they are under way.
static inline void pass_traffic(const char *command) {
    static char data[WINDOW_BYTES];
    static const int64_t one = 1;
    int other = 1 - world_rank;
    traffic.rounds++;
    traffic.command = command;
    fill_pattern(data, sizeof data, 2 * traffic.rounds + world_rank);
    MPI_Put(data, sizeof data, MPI_BYTE, other, 0, sizeof data, MPI_BYTE, traffic.window);
    for (int i = 0; i < COUNTS; i++)
        MPI_Accumulate(&one, 1, MPI_INT64_T, other, WINDOW_BYTES, 1, MPI_INT64_T, MPI_SUM,
                       traffic.window);
    pass_messages(1, run_command);
    MPI_Win_fence(0, traffic.window);
    CHECK_PATTERN(traffic.memory.data, WINDOW_BYTES, 2 * traffic.rounds + other);
    CHECK_EQ(traffic.memory.count, traffic.rounds * COUNTS);
    MPI_Win_fence(0, traffic.window);
}

// Passes large messages until, on both guests, each of the first one or two `rails` carries at
// least a third of one.
static inline void await_rails(int rails) {
    enum { BYTES = 400000 };
    static char out[BYTES], in[BYTES];
    int other = 1 - world_rank, is_striped = 0;
    for (int tries = 0; !is_striped; tries++) {
        CHECK_MSG(tries < 100, "large messages do not use every rail");
        usleep(tries ? 300000 : 0);
        long long first = received_by("eth1"), second = received_by("eth2");
        fill_pattern(out, BYTES, tries + world_rank);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, other, 1, in, BYTES, MPI_BYTE, other, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, BYTES, tries + other);
        is_striped = received_by("eth1") - first > BYTES / 3 &&
                     (rails == 1 || received_by("eth2") - second > BYTES / 3);
        MPI_Allreduce(MPI_IN_PLACE, &is_striped, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
}

static inline int finish_traffic(void) {
    MPI_Win_free(&traffic.window);
    return test_finish();
}

// With both rails in use, guest `node` runs `cut` during traffic, and later `mend`. Both
// rails must then be in use again.
static inline int cut_and_mend(int node, const char *cut, const char *mend) {
    int is_cutter = lab_node() == node;
    char reverse[300];
    snprintf(reverse, sizeof reverse, "{ %s; } 2>/dev/null; /run/bin/rail remove 1",
             is_cutter ? mend : ":");
    change("/run/bin/rail add 1", reverse);
    start_traffic();
    await_rails(2);
    pass_traffic(NULL);
    pass_traffic(is_cutter ? cut : NULL);
    pass_traffic(NULL);
    if (is_cutter) shell(mend);
    await_rails(2);
    pass_traffic(NULL);
    return finish_traffic();
}

#endif
