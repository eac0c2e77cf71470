// Ranks that crash or hang: `buggy CASE`. The tests find lines by their comments.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../mpi/check.h"

static int *volatile nowhere;
static void (*volatile no_function)(void);
static volatile int is_endless = 1;
static int word;

static void store(void) {
    *nowhere = 1; // the store
}

static void *store_on_thread(void *unused) {
    store();
    return unused;
}

static int recurse(int depth) {
    volatile char room[1000] = {0};
    return is_endless ? recurse(depth + 1) + room[0] : 0; // the recursion
}

static void ruin_heap(void) {
    // With a second thread, malloc holds its lock as it finds the damage.
    char *volatile block = malloc(100000);
    // cppcheck-suppress arrayIndexOutOfBounds
    for (int i = 0; i < 100064; i++) block[i] = -1;
    free(block); // the free
}

static void own_handler(int signal) { _exit(signal == SIGSEGV ? 42 : 1); }

static void fork_and_crash(void) {
    int status;
    if (fork() == 0) store();
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static int is_told_to_end(void) { return access("end", F_OK) == 0; }

static void *wait_in_epoll(void *unused) {
    struct epoll_event event;
    int set = epoll_create1(0);
    epoll_wait(set, &event, 1, -1); // the epoll
    FAIL("epoll_wait has returned: %s", strerror(errno));
    return unused;
}

// Rank 0 computes, rank 1 sleeps, and the rest wait for them.
static void hang(void) {
    pthread_t thread;
    // The test stops rank 1 with a signal, which does interrupt epoll_wait.
    if (world_rank != 1) pthread_create(&thread, NULL, wait_in_epoll, NULL);
    while (world_rank == 0 && !is_told_to_end()) // the loop
        for (volatile int i = 0; i < 10000000; i++) continue;
    while (world_rank == 1 && !is_told_to_end()) CHECK_EQ(usleep(500000), 0); // the sleep
    MPI_Barrier(MPI_COMM_WORLD);                                              // the barrier
}

static void poll_for_ever(void) {
    for (; is_endless; MPI_Wtime(), usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &word, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
    pthread_t thread;
    if (IS("handled")) signal(SIGSEGV, own_handler);
    MPI_Init_thread(NULL, NULL, IS("poll") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &word);
    test_start();
    printf("rank %d is process %d\n", world_rank, getpid());
    if (IS("all")) MPI_Barrier(MPI_COMM_WORLD);
    if (IS("all") || world_rank == world_size - 1) {
        if (IS("all") || IS("store") || IS("handled")) store(); // the call
        if (IS("thread")) pthread_create(&thread, NULL, store_on_thread, NULL);
        if (IS("thread")) pthread_join(thread, NULL);
        if (IS("overflow")) recurse(0);
        if (IS("heap")) ruin_heap();
        if (IS("wild_call")) no_function();                                   // the wild call
        if (IS("buffer")) MPI_Send((void *)8, 1, MPI_INT, 0, 0, MPI_COMM_WORLD); // the send
        if (IS("fork")) fork_and_crash();
    }
    if (IS("hang")) hang();
    if (IS("poll")) poll_for_ever();
    return test_finish();
}
