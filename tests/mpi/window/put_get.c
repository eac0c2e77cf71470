// Puts and gets of every size, under every kind of synchronisation, in every kind of window.
// @ranks 1 2 3
// @on shm two-copy tcp mixed in-memory connected rxe rxe-connected siw one-socket
// @long siw
#include "window.h"

enum mode { FENCE, POST_START, LOCK, LOCK_ALL, MODES };

static MPI_Group group_of(int rank) {
    MPI_Group world, one;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &one);
    MPI_Group_free(&world);
    return one;
}

// Opens an epoch in which each rank accesses the next.
static void begin(enum mode mode, MPI_Win win) {
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (mode == POST_START) {
        MPI_Group origins = group_of(previous_rank()), targets = group_of(next_rank());
        MPI_Win_post(origins, 0, win);
        MPI_Win_start(targets, 0, win);
        MPI_Group_free(&origins);
        MPI_Group_free(&targets);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        if (mode == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, win);
        if (mode == LOCK_ALL) MPI_Win_lock_all(0, win);
    }
}

static void end(enum mode mode, MPI_Win win) {
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (mode == POST_START) {
        MPI_Win_complete(win);
        MPI_Win_wait(win);
    } else {
        if (mode == LOCK) MPI_Win_unlock(next_rank(), win);
        if (mode == LOCK_ALL) MPI_Win_unlock_all(win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(void) {
    test_start();
    const size_t largest = in_lab() ? 300 * KIB : 3 * MIB + 1, margin = 3;
    const size_t sizes[] = {0, 1, 100, 8192, 8193, 16 * KIB - 1, 16 * KIB, largest};
    char *local = allocate(largest + 1);
    int round = 0;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window window = open_window(kind, largest + 2 * margin);
        MPI_Aint at = window.start[next_rank()] + margin;
        for (enum mode mode = 0; mode < MODES; mode++) {
            for (int index = 0; index < LENGTH(sizes); index++, round++) {
                int size = sizes[index];
                memset(window.base, 0, size + 2 * margin);
                fill_pattern(local, size, round * 10 + world_rank);
                begin(mode, window.win);
                MPI_Put(local, size, MPI_BYTE, next_rank(), at, size, MPI_BYTE, window.win);
                end(mode, window.win);
                CHECK_PATTERN(window.base + margin, size, round * 10 + previous_rank());
                CHECK(window.base[margin - 1] == 0 && window.base[margin + size] == 0);

                memset(local, 0, size + 1);
                begin(mode, window.win);
                MPI_Get(local, size, MPI_BYTE, next_rank(), at, size, MPI_BYTE, window.win);
                end(mode, window.win);
                CHECK_PATTERN(local, size, round * 10 + world_rank);
                CHECK_EQ(local[size], 0);
            }
        }
        close_window(&window);
    }
    free(local);
    return test_finish();
}
