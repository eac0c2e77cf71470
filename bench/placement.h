// Holds two ranks' cores at one distance, on a virtual machine whose hypervisor moves them.
//
// They move when they idle, and mostly stay while they spin. With BENCH_LINE_NS=LEAST:MOST, the
// ranks sleep repeatedly until a cache line takes that long between them. Without it, this does
// nothing.
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static struct {
    int rank, turn;
    double least, most;
    // In a file, since ranks that are told to use TCP cannot share a window.
    struct placement_side {
        _Alignas(4096) _Atomic int turn;
        _Alignas(128) double nanoseconds;
        sem_t wakeup;
    } *sides;
} placement;

static void placement_fail(const char *complaint) {
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

// The ranks must pass a barrier between this and the other calls.
static void placement_open(int rank, int ranks) {
    const char *range = getenv("BENCH_LINE_NS");
    placement.rank = rank;
    if (!range || ranks != 2) return;
    if (sscanf(range, "%lf:%lf", &placement.least, &placement.most) != 2)
        placement_fail("BENCH_LINE_NS must be LEAST:MOST, such as 45:120");
    size_t bytes = 2 * sizeof *placement.sides;
    int file = open("placement.data", O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, bytes) != 0) placement_fail("cannot create placement.data");
    placement.sides = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (placement.sides == MAP_FAILED) placement_fail("cannot map placement.data");
    close(file);
    placement.sides[placement.rank].turn = 0;
    sem_init(&placement.sides[placement.rank].wakeup, 1, 0);
}

static double placement_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

// Passes a line to and fro, and gives the nanoseconds of one way.
static double placement_rally(int turns) {
    int rank = placement.rank;
    _Atomic int *mine = &placement.sides[rank].turn, *theirs = &placement.sides[!rank].turn;
    double start = placement_nanoseconds();
    for (int i = 0; i < turns; i++) {
        int turn = ++placement.turn;
        if (rank == 0) atomic_store_explicit(mine, turn, memory_order_release);
        while (atomic_load_explicit(theirs, memory_order_acquire) != turn) continue;
        if (rank == 1) atomic_store_explicit(mine, turn, memory_order_release);
    }
    return (placement_nanoseconds() - start) / (2 * turns);
}

// Both ranks get the same answer.
static int placement_holds(void) {
    if (!placement.sides) return 1;
    double least = 1e9;
    // The least of three, since a late start or an interrupt may spoil one.
    for (int i = 0; i < 3; i++) {
        double nanoseconds = placement_rally(300);
        if (nanoseconds < least) least = nanoseconds;
    }
    placement.sides[placement.rank].nanoseconds = least;
    placement_rally(1);
    least = placement.sides[0].nanoseconds;
    return placement.least <= least && least <= placement.most;
}

static void placement_settle(void) {
    enum { MOST_TRIES = 2000, WAKINGS = 10 };
    if (placement.sides && placement.turn == 0) unlink("placement.data");
    for (int tries = 0; !placement_holds(); tries++) {
        if (tries == MOST_TRIES) placement_fail("the cores never came within BENCH_LINE_NS");
        // Sleeps of many lengths, with one core waking the other, reach every placement soon.
        for (int i = 0; i < 2 * WAKINGS; i++) {
            if (i % 2 == placement.rank) {
                usleep(50 * (1 + tries % 8));
                sem_post(&placement.sides[!placement.rank].wakeup);
            } else {
                while (sem_wait(&placement.sides[placement.rank].wakeup) != 0) continue;
            }
        }
    }
}
