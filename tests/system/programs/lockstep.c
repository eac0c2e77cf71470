// Preloaded into two ranks, so that they execute the same instructions however busy the host is.
//
// From MPI_Init to MPI_Finalize only one rank's main thread runs, and it hands over when it yields.
// Its clock moves only then, by enough for Weft to see a shared core and yield without spinning.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { YIELD_NANOSECONDS = 5000, PATIENCE_SECONDS = 2, BILLION = 1000000000 };

static struct {
    sem_t turns[2];
    atomic_int has_ended;
} *shared;
static int rank;
static __thread int is_in_step;
static long long now;

// Not for ever, in case the other rank sleeps in some other way.
static void await_turn(void) {
    struct timespec deadline = {time(NULL) + PATIENCE_SECONDS, 0};
    if (!shared->has_ended) sem_timedwait(&shared->turns[rank], &deadline);
}

int sched_yield(void) {
    if (!is_in_step) return syscall(SYS_sched_yield);
    now += YIELD_NANOSECONDS;
    // A turn that came after its deadline must not let both ranks run from then on.
    while (sem_trywait(&shared->turns[rank]) == 0) continue;
    sem_post(&shared->turns[!rank]);
    await_turn();
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!is_in_step || clock != CLOCK_MONOTONIC) return syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){now / BILLION, now % BILLION};
    return 0;
}

static int fall_in(int code) {
    struct timespec start;
    int file = open("lockstep.data", O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *shared) != 0) abort();
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED) abort();
    close(file);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sem_init(&shared->turns[rank], 1, 0);
    PMPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink("lockstep.data");
    clock_gettime(CLOCK_MONOTONIC, &start);
    now = (long long)start.tv_sec * BILLION + start.tv_nsec;
    is_in_step = 1;
    if (rank == 1) await_turn();
    return code;
}

int MPI_Init(int *argc, char ***argv) { return fall_in(PMPI_Init(argc, argv)); }

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return fall_in(PMPI_Init_thread(argc, argv, required, provided));
}

int MPI_Finalize(void) {
    is_in_step = 0;
    shared->has_ended = 1;
    sem_post(&shared->turns[!rank]);
    return PMPI_Finalize();
}
