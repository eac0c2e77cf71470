// Bad arguments and calls in the wrong epoch get their error class, and leave the window usable.
// @ranks 2
// @on shm tcp mixed in-memory connected
// Its windows stay on the host on the GPU routes: it attaches memory twice.
// @env TEST_HOST_WINDOWS=1
#include "window.h"

static int value[4], target;

static void arguments(struct window window) {
    MPI_Win win = window.win;
    MPI_Aint at = window.start[target];
    float real = 0;
    CHECK_ERROR(MPI_Win_lock(12345, target, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_ERROR(MPI_Win_fence(1, win), MPI_ERR_ASSERT);
    MPI_Win_lock_all(0, win);
    CHECK_ERROR(MPI_Put(value, 1, MPI_INT, world_size, at, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Put(value, -1, MPI_INT, target, at, 1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Put(value, 2, MPI_INT, target, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Get(value, 1, MPI_INT, target, at, 1, MPI_DATATYPE_NULL, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Accumulate(value, 1, MPI_INT, target, at, 1, MPI_INT, MPI_NO_OP, win),
                MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(&real, 1, MPI_FLOAT, target, at, 1, MPI_FLOAT, MPI_BOR, win),
                MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(&real, 1, MPI_FLOAT, target, at, 1, MPI_INT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_EQ(MPI_Get_accumulate(value, 0, MPI_BYTE, &real, 0, MPI_BYTE, target, at, 0, MPI_BYTE,
                                MPI_SUM, win),
             MPI_SUCCESS);
    CHECK_ERROR(MPI_Compare_and_swap(&real, &real, value, MPI_FLOAT, target, at, win),
                MPI_ERR_TYPE);
    if (window.kind == DYNAMIC) {
        // Only the target knows what is attached, so the error comes with the completion.
        MPI_Put(value, 1, MPI_INT, target, at + 13, 1, MPI_INT, win);
        CHECK_ERROR(MPI_Win_flush(target, win), MPI_ERR_RMA_RANGE);
        MPI_Get(value, 1, MPI_INT, target, at - 1, 1, MPI_INT, win);
        CHECK_ERROR(MPI_Win_flush_all(win), MPI_ERR_RMA_RANGE);
        CHECK_ERROR(MPI_Win_attach(win, window.base + 8, 4), MPI_ERR_RMA_ATTACH);
        CHECK_ERROR(MPI_Win_detach(win, value), MPI_ERR_BASE);
    } else {
        CHECK_ERROR(MPI_Put(value, 1, MPI_INT, target, 13, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
        CHECK_ERROR(MPI_Get(value, 1, MPI_INT, target, -1, 1, MPI_INT, win), MPI_ERR_DISP);
        CHECK_ERROR(MPI_Win_attach(win, value, 4), MPI_ERR_RMA_FLAVOR);
    }
    CHECK_EQ(MPI_Put(&world_size, 1, MPI_INT, target, at + 12, 1, MPI_INT, win), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(((int *)window.base)[3], world_size);
}

static void epochs(struct window window) {
    MPI_Win win = window.win;
    CHECK_ERROR(MPI_Get(value, 1, MPI_INT, target, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock(target, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush(target, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);

    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    CHECK_ERROR(MPI_Get(value, 1, MPI_INT, world_rank, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_EQ(MPI_Win_unlock(target, win), MPI_SUCCESS);

    int ended;
    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    CHECK_ERROR(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_test(win, &ended) == MPI_SUCCESS && ended);
}

int main(void) {
    test_start();
    return_errors();
    target = next_rank();
    MPI_Win win;
    void *base;
    CHECK_ERROR(MPI_Win_create(value, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    CHECK_ERROR(MPI_Win_create(value, 4, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    MPI_Aint size = world_rank == 0 ? 8 : (MPI_Aint)1 << 62;
    CHECK_ERROR(MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window window = open_window(kind, sizeof value);
        MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
        arguments(window);
        epochs(window);
        close_window(&window);
    }
    return test_finish();
}
