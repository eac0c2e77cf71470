// For tests in which ranks die. Such a test declares `@deaths N`, begins with mortal_start() and
// ends with survivor_finish().
#ifndef DEATHS_H
#define DEATHS_H

#include "../check.h"
#include <signal.h>
#include <unistd.h>
#if __has_include(<mpi-ext.h>) && !defined(MPICH)
#include <mpi-ext.h>
#endif

// A rank that exits is one more death, and the others could wait for it to act.
static inline void abort_unless_finalized(void) {
    int finalized;
    MPI_Finalized(&finalized);
    if (!finalized) MPI_Abort(MPI_COMM_WORLD, 1);
}

// Like test_start. Errors are returned, and a check that fails ends the job.
static inline void mortal_start(void) {
    test_start();
    return_errors();
    atexit(abort_unless_finalized);
}

// The harness expects this line from every survivor.
static inline int survivor_finish(void) {
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    printf("passed on %d ranks\n", world_size);
    return 0;
}

// The victim hears from each of the others, so that none is still in an earlier call.
static inline void await_others(int victim) {
    const int tag = 32000;
    if (world_rank != victim) {
        CHECK_EQ(MPI_Send(NULL, 0, MPI_BYTE, victim, tag, MPI_COMM_WORLD), MPI_SUCCESS);
        return;
    }
    // The receive from an earlier victim fails.
    for (int rank = 0; rank < world_size; rank++)
        if (rank != victim)
            MPI_Recv(NULL, 0, MPI_BYTE, rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The victim dies after the delay, so that the others are in their next call.
static inline void die_after(int victim, int milliseconds) {
    await_others(victim);
    if (world_rank != victim) return;
    usleep(1000 * milliseconds);
    raise(SIGKILL);
}

// Returns once this rank knows that the victim is dead.
static inline void await_death(int victim) {
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_BYTE, victim, 32001, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
}

// The victim dies now, and the others return when they know it.
static inline void bury(int victim) {
    die_after(victim, 0);
    await_death(victim);
}

#endif
