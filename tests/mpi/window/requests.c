// Request-based operations complete without a flush, and still can after the epoch has closed.
// @ranks 1 3
// @on shm tcp mixed in-memory connected
#include "window.h"

enum { COUNT = 30000 };

int main(void) {
    test_start();
    static int data[COUNT], old[COUNT];
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window window = open_window(kind, sizeof data);
        MPI_Win win = window.win;
        int target = next_rank();
        MPI_Aint at = window.start[target];
        MPI_Request requests[3];
        for (int index = 0; index < COUNT; index++) data[index] = index;

        MPI_Win_lock_all(0, win);
        MPI_Rput(data, COUNT, MPI_INT, target, at, COUNT, MPI_INT, win, &requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        for (int index = 0; index < COUNT; index++) data[index] = 1;
        MPI_Win_flush(target, win);

        MPI_Raccumulate(data, COUNT, MPI_INT, target, at, COUNT, MPI_INT, MPI_SUM, win,
                        &requests[0]);
        MPI_Rget_accumulate(data, COUNT, MPI_INT, old, COUNT, MPI_INT, target, at, COUNT, MPI_INT,
                            MPI_SUM, win, &requests[1]);
        MPI_Rput(data, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win, &requests[2]);
        MPI_Status statuses[3];
        for (int done = 0; !done;) MPI_Testall(3, requests, &done, statuses);
        for (int index = 0; index < COUNT; index++) CHECK_EQ(old[index], index + 1);
        MPI_Win_flush(target, win);

        MPI_Rget(old, COUNT, MPI_INT, target, at, COUNT, MPI_INT, win, &requests[0]);
        MPI_Win_unlock_all(win);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        for (int index = 0; index < COUNT; index++) CHECK_EQ(old[index], index + 2);
        close_window(&window);
    }
    return test_finish();
}
