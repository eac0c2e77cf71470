// For tests that change the lab's network, and then move checked data over it.
#ifndef RDMA_H
#define RDMA_H

#include "../check.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// 1 or 2. It also keeps these tests from touching a machine that is not a lab guest.
static inline int lab_node(void) {
    char name[64] = {0};
    CHECK(gethostname(name, sizeof name - 1) == 0);
    CHECK_MSG(access("/run/lab/config", R_OK) == 0 && strncmp(name, "node", 4) == 0,
              "this test runs only in the lab");
    return atoi(name + 4);
}

// Runs a shell command on this guest, with its number in $node.
static inline void shell(const char *command) {
    char line[512];
    snprintf(line, sizeof line, "PATH=/usr/sbin:/usr/bin; node=%d; %s", lab_node(), command);
    CHECK_MSG(system(line) == 0, "failed: %s", command);
}

// Returns in a child process, and runs the command once that has ended in any way. Other tests run
// in the same boot, and a device cannot be deleted while the rank has it open.
static inline void afterwards(const char *command) {
    int status;
    pid_t rank = fork();
    CHECK(rank >= 0);
    if (rank == 0) return;
    signal(SIGTERM, SIG_IGN);
    CHECK_EQ(waitpid(rank, &status, 0), rank);
    shell(command);
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static inline void change(const char *command, const char *reverse) {
    shell(command);
    afterwards(reverse);
}

static inline void allow_tcp(void) { setenv("WEFT_TRANSPORTS", "shm,rdma,tcp", 1); }

// Becomes the user nobody, who may lock only so much memory.
static inline void limit_memlock(size_t bytes) {
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) == 0);
    CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    // As for a process that the user had started. The device in memory reads through this right.
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
}

// Sends messages of every kind to the rank `distance` ahead, and checks those from behind.
// `meanwhile`, if any, is called while they are under way.
static inline void pass_messages(int distance, void (*meanwhile)(void)) {
    static const int sizes[] = {0, 8, 300, 1000, 5000, 20000, 100000, 400000, 16, 8432};
    static uint64_t round;
    enum { COUNT = LENGTH(sizes) };
    int to = (world_rank + distance) % world_size;
    int from = (world_rank + world_size - distance) % world_size;
    void *out[COUNT], *in[COUNT];
    MPI_Request requests[2 * COUNT];
    round++;
    for (int i = 0; i < COUNT; i++) {
        out[i] = allocate(sizes[i]);
        in[i] = allocate(sizes[i]);
        fill_pattern(out[i], sizes[i], (round * COUNT + i) * world_size + world_rank);
        MPI_Irecv(in[i], sizes[i], MPI_BYTE, from, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Isend(out[i], sizes[i], MPI_BYTE, to, 0, MPI_COMM_WORLD, &requests[COUNT + i]);
    }
    if (meanwhile) meanwhile();
    for (int i = 0; i < 2 * COUNT; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        CHECK_PATTERN(in[i], sizes[i], (round * COUNT + i) * world_size + from);
        free(out[i]);
        free(in[i]);
    }
}

// The first round makes the connections, so only the second can move data without copying.
static inline int pass_messages_and_finish(void) {
    for (int round = 0; round < 2; round++)
        for (int distance = 1; distance < world_size; distance++) pass_messages(distance, NULL);
    return test_finish();
}

#endif
