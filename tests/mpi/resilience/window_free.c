// After a death, freeing a window waits for no other rank's call. Nothing reaches the memory
// afterwards, calls on it fail, and those between the other ranks go on.
// @ranks 4
// @on shm tcp mixed in-memory
// @deaths 1
#include "window_file.h"

enum { VICTIM = 3, LEAVER = 0, LARGE = 100000 };

static int put_and_get(MPI_Win win, int target, int round) {
    static long out[LARGE / 2], in[LARGE / 2];
    MPI_Aint start = (world_rank - 1) * LENGTH(out);
    MPI_Request request;
    fill_pattern(out, sizeof out, round);
    int is_done =
        SUCCEEDS(MPI_Put(out, LENGTH(out), MPI_LONG, target, start, LENGTH(out), MPI_LONG, win)) &&
        SUCCEEDS(MPI_Win_flush(target, win)) &&
        SUCCEEDS(MPI_Rget(in, LENGTH(in), MPI_LONG, target, start, LENGTH(in), MPI_LONG, win,
                          &request)) &&
        SUCCEEDS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (is_done) CHECK_PATTERN(in, sizeof in, round);
    return is_done;
}

int main(void) {
    mortal_start();
    long *base;
    MPI_Win win = new_window(0, LARGE, &base);
    bury(VICTIM);
    if (world_rank == LEAVER) {
        meet_survivors(VICTIM, 0);
        free_broken(win);
        fill_pattern(base, LARGE * sizeof(long), 77777);
        meet_survivors(VICTIM, 0);
        CHECK_PATTERN(base, LARGE * sizeof(long), 77777);
        return survivor_finish();
    }
    CHECK_OK(MPI_Win_lock_all(0, win));
    int round = 0;
    while (round < 20) CHECK(put_and_get(win, LEAVER, round++));
    meet_survivors(VICTIM, 0);
    while (put_and_get(win, LEAVER, round)) round++;
    CHECK(put_and_get(win, 3 - world_rank, round));
    CHECK_FAILED(MPI_Win_unlock_all(win));
    CHECK_FAILED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, LEAVER, 0, win));
    meet_survivors(VICTIM, 0);
    free_broken(win);
    return survivor_finish();
}
