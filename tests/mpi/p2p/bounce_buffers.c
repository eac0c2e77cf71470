// A rank has one pool of bounce buffers for all its peers. Peers that stop while they hold those
// buffers delay nobody else, and long messages still arrive whole when every rank is busy.
// @ranks 12 128
// @on shm two-copy
// @env WEFT_SHM_RINGS=512
#include <signal.h>

#include "p2p.h"

// Together, the messages to the stopped ranks are several times as long as the pool.
enum { STOPPED = 10, MESSAGES = 8, EAGER_BYTES = 60000 };

static int is_stopped(int pid) {
    char name[64], state = 0;
    snprintf(name, sizeof name, "/proc/%d/stat", pid);
    FILE *file = fopen(name, "r");
    CHECK(file != NULL && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static void exchange_every_size(int to, int from) {
    struct outbox outbox = outbox_for(PROTOCOLS);
    for (int i = 0; i < PROTOCOLS; i++) post_pattern(&outbox, PROTOCOL_SIZES[i], to, i, world_rank);
    for (int i = 0; i < PROTOCOLS; i++) receive_pattern(PROTOCOL_SIZES[i], from, i, from);
    finish_sends(&outbox);
}

static void send_past_stopped_ranks(int last) {
    int pids[STOPPED];
    for (int peer = 1; peer <= STOPPED; peer++) {
        int *pid = &pids[peer - 1];
        signal_to(peer);
        MPI_Recv(pid, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(kill(*pid, SIGSTOP), 0);
        while (!is_stopped(*pid)) usleep(100);
    }
    struct outbox outbox = outbox_for(STOPPED * MESSAGES);
    for (int tag = 0; tag < MESSAGES; tag++)
        for (int peer = 1; peer <= STOPPED; peer++)
            post_pattern(&outbox, EAGER_BYTES, peer, tag, peer * MESSAGES + tag);
    exchange_every_size(last, last);
    for (int i = 0; i < STOPPED; i++) CHECK_EQ(kill(pids[i], SIGCONT), 0);
    finish_sends(&outbox);
}

static void be_stopped(void) {
    int pid = getpid();
    await_signal_from(0);
    MPI_Send(&pid, 1, MPI_INT, 0, 0, WORLD);
    for (int tag = 0; tag < MESSAGES; tag++)
        receive_pattern(EAGER_BYTES, 0, tag, world_rank * MESSAGES + tag);
}

int main(void) {
    test_start();
    int last = world_size - 1;
    if (world_rank == 0) send_past_stopped_ranks(last);
    else if (world_rank <= STOPPED) be_stopped();
    else if (world_rank == last) exchange_every_size(0, 0);
    MPI_Barrier(WORLD);

    for (int distance = 1; distance < world_size; distance *= 5)
        exchange_every_size((world_rank + distance) % world_size,
                            (world_rank + world_size - distance) % world_size);
    return test_finish();
}
