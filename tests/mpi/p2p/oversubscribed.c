// Ranks that share one core sleep while they wait, and still wake for every message.
// @ranks 8 16
#define _GNU_SOURCE
#include <sched.h>
#include <time.h>

#include "p2p.h"

enum { WAIT_MICROSECONDS = 1000 * 1000, LAPS = 200 };

// The launcher's first core is the same for every rank, however the ranks were bound.
static void bind_all_to_one_core(void) {
    cpu_set_t cores;
    int core = 0;
    CHECK_EQ(sched_getaffinity(getppid(), sizeof cores, &cores), 0);
    while (!CPU_ISSET(core, &cores)) core++;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    CHECK_EQ(sched_setaffinity(0, sizeof cores, &cores), 0);
}

static double processor_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec + used.tv_nsec * 1e-9;
}

static void pass_a_token_round(int laps) {
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    for (int lap = 0; lap < laps; lap++) {
        if (world_rank == 0) send_pattern(8, next, 0, lap);
        receive_pattern(8, previous, 0, lap);
        if (world_rank != 0) send_pattern(8, next, 0, lap);
    }
}

int main(void) {
    bind_all_to_one_core();
    test_start();
    pass_a_token_round(LAPS);

    double used = processor_seconds(), used_by_all = 0;
    if (world_rank == 0) usleep(WAIT_MICROSECONDS);
    pass_a_token_round(1);
    used = processor_seconds() - used;
    MPI_Allreduce(&used, &used_by_all, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    // Ranks that spun or yielded would have used the core for the whole wait.
    CHECK_MSG(used_by_all < WAIT_MICROSECONDS * 1e-6 / 4, "waiting took %.2f s of processor time",
              used_by_all);
    return test_finish();
}
