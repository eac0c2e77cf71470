// Jobs that are deadlocked, and jobs that only seem to be: `stuck CASE`.
#include <pthread.h>
#include <unistd.h>

#include "../../mpi/check.h"

// Longer than the launcher needs to find a deadlock.
#define LONG_TIME 8

static int word;

static void receive(int from, int tag, MPI_Comm comm) {
    MPI_Recv(&word, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE);
}

static void *send_late(void *unused) {
    int late = 1;
    sleep(LONG_TIME);
    MPI_Send(&late, 1, MPI_INT, 1 - world_rank, 0, MPI_COMM_WORLD);
    return unused;
}

static void *receive_tag_9(void *unused) {
    int never;
    MPI_Recv(&never, 1, MPI_INT, MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void *stay_idle(void *unused) {
    pause();
    return unused;
}

static void ring(void) {
    MPI_Comm reversed;
    pthread_t pool;
    pthread_create(&pool, NULL, stay_idle, NULL);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    MPI_Comm_set_name(reversed, "reversed");
    receive(world_size - 1 - (world_rank + 1) % world_size, 5, reversed);
}

static void both_send(void) {
    char *data = allocate(4 * MIB);
    MPI_Send(data, 4 * MIB, MPI_BYTE, 1 - world_rank, 3, MPI_COMM_WORLD);
    free(data);
}

static void wrong_tag(void) {
    if (world_rank == 1) MPI_Send(&word, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    if (world_rank == 0) MPI_Probe(1, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void first_leaves(void) {
    if (world_rank == 1) receive(0, 0, MPI_COMM_WORLD);
}

static void skipped_barrier(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1) receive(0, MPI_ANY_TAG, MPI_COMM_WORLD);
}

static void with_thread(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    receive(1 - world_rank, 0, MPI_COMM_WORLD);
    pthread_join(thread, NULL);
}

static void all_threads_wait(void) { with_thread(receive_tag_9); }
static void thread_sends_late(void) { with_thread(send_late); }

static void slow_rank(void) {
    if (world_rank == 1) send_late(NULL);
    if (world_rank == 0) receive(1, 0, MPI_COMM_WORLD);
}

// Waits for another job to connect, and then for its message.
static void serve(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(getenv("SERVICE"), MPI_INFO_NULL, port);
    printf("published\n");
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    receive(0, 0, other);
    MPI_Comm_disconnect(&other);
}

static void call(int delay_before, int delay_after) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    sleep(delay_before);
    MPI_Lookup_name(getenv("SERVICE"), MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    sleep(delay_after);
    MPI_Send(&word, 1, MPI_INT, 0, 0, other);
    MPI_Comm_disconnect(&other);
}

static void connect_late(void) { call(LONG_TIME, 0); }
static void speak_late(void) { call(0, LONG_TIME); }

#define CASE(name, level) {#name, name, MPI_THREAD_##level}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
        int level;
    } cases[] = {
        CASE(ring, FUNNELED),
        CASE(both_send, SINGLE),
        CASE(wrong_tag, SINGLE),
        CASE(first_leaves, SINGLE),
        CASE(skipped_barrier, SINGLE),
        CASE(all_threads_wait, MULTIPLE),
        CASE(thread_sends_late, MULTIPLE),
        CASE(slow_rank, SINGLE),
        CASE(serve, SINGLE),
        CASE(connect_late, SINGLE),
        CASE(speak_late, SINGLE),
    };
    for (int i = 0, provided; argc > 1 && i < LENGTH(cases); i++) {
        if (strcmp(argv[1], cases[i].name)) continue;
        MPI_Init_thread(NULL, NULL, cases[i].level, &provided);
        test_start();
        cases[i].run();
        return test_finish();
    }
    FAIL("no such case");
}
