// Checks that a call synchronizes: no rank leaves it until the last one has entered it.
#ifndef LATE_H
#define LATE_H

#include "../check.h"
#include <sys/stat.h>
#include <unistd.h>

static char entry_mark[32];

// The late rank leaves a mark in the file system just before it enters. A call that
// synchronizes therefore passes whatever the timing.
static inline void enter_late(int late) {
    static int calls;
    snprintf(entry_mark, sizeof entry_mark, "entered-%d", calls++);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank != late) return;
    usleep(20000);
    CHECK_EQ(mkdir(entry_mark, 0700), 0);
}

#define CHECK_SYNCHRONIZES(late, call)                                                             \
    do {                                                                                           \
        enter_late(late);                                                                          \
        call;                                                                                      \
        CHECK_MSG(access(entry_mark, F_OK) == 0, "left before rank %d entered: %s", late, #call);  \
    } while (0)

#endif
