#include "harness.h"

#include "../placement.h"

enum { BATCHES = 5, ATTEMPTS = 4, MOST_REPEATS = 1 << 24 };

static struct {
    int rank, limit;
    double seconds;
} job;

static struct row {
    char name[96];
    enum { WARMING, CALIBRATING, TIMING } stage;
    int repeats, was_long_enough, batches, done, attempts;
    double times[BATCHES];
} row;

void harness_open(int rank, int ranks, double seconds) {
    const char *limit = getenv("BENCH_ROW_LIMIT");
    job.rank = rank;
    job.limit = limit ? atoi(limit) : 0;
    job.seconds = seconds;
    placement_open(rank, ranks);
}

// The wait for the cores is no part of the row's time limit.
static void settle(void) {
    alarm(0);
    placement_settle();
    alarm(job.limit);
}

int harness_begin(const char *name) {
    row = (struct row){.stage = WARMING, .repeats = 1};
    snprintf(row.name, sizeof row.name, "%s", name);
    settle();
    if (job.rank == 0) printf("begin %s\n", name);
    fflush(stdout);
    return row.repeats;
}

// Two batches in a row must be long enough, since an interrupt can lengthen one.
static int calibrate(double elapsed) {
    if (elapsed <= job.seconds / BATCHES / 2 && row.repeats < MOST_REPEATS) {
        row.was_long_enough = 0;
        return row.repeats *= 2;
    }
    if (row.was_long_enough++) {
        // An MPI that spins while ranks wait for a core takes whole time slices for each call.
        row.batches = elapsed > BATCHES * job.seconds ? 1 : BATCHES;
        row.stage = TIMING;
    }
    return ++row.repeats;
}

int harness_next(double seconds, double operations) {
    if (row.stage == CALIBRATING) return calibrate(seconds * operations);
    if (row.stage == WARMING) {
        // Ranks may have slept while they opened a window or a file.
        settle();
        row.stage = CALIBRATING;
        return ++row.repeats;
    }
    row.times[row.done++] = seconds;
    if (row.done == row.batches) {
        if (placement_holds() || ++row.attempts == ATTEMPTS) return 0;
        settle();
        row.done = 0;
    }
    return ++row.repeats;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void harness_end(void) {
    qsort(row.times, row.batches, sizeof row.times[0], ascending);
    if (job.rank == 0) printf("result %s %.5f\n", row.name, row.times[row.batches / 2] * 1e6);
    fflush(stdout);
}
