// A rank that waits in MPI_Finalize still gives the decision to those whose parent in the agreement
// has died with it.
// @ranks 8
// @deaths 1
// @on shm tcp mixed
// @abi standard
// @timeout 60
#include "deaths.h"
#include <time.h>

// It is the parent of ranks 5 and 6, and a child of rank 0.
enum { VICTIM = 4, LAST = 1 };

// A stopped process cannot kill itself, but its timer can.
static void stop_and_die(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 900000000}, NULL), 0);
    raise(SIGSTOP);
}

int main(void) {
    mortal_start();
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == LAST) usleep(600000);
    int flag = ~(1 << world_rank);
    MPI_Request request;
    CHECK_EQ(MPIX_Comm_iagree(MPI_COMM_WORLD, &flag, &request), MPI_SUCCESS);
    if (world_rank == VICTIM) {
        int is_done;
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 0.3; usleep(1000))
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        stop_and_die();
    }
    // On a loaded machine the victim may stop before it has reported, and the call then fails.
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(flag | 1 << VICTIM, ~0xff | 1 << VICTIM);
    return survivor_finish();
}
