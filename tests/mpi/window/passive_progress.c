// The target makes no MPI call until the origin has locked, written, read and unlocked.
// @ranks 2
// @on shm two-copy tcp in-memory connected rxe rxe-connected siw
// Its windows stay on the host on the GPU routes: the target watches its window with no call.
// @env TEST_HOST_WINDOWS=1
#include "window.h"

#include <unistd.h>

int main(void) {
    test_start();
    const int size = in_lab() ? 256 * KIB : 4 * MIB;
    char *local = allocate(size);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window window = open_window(kind, sizeof(int) + size);
        if (world_rank == 0) {
            while (!__atomic_load_n((int *)window.base, __ATOMIC_ACQUIRE)) usleep(1000);
            CHECK_PATTERN(window.base + sizeof(int), size, kind);
        } else {
            const int one = 1;
            MPI_Aint flag = window.start[0], data = flag + sizeof(int);
            fill_pattern(local, size, kind);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
            MPI_Put(local, size, MPI_BYTE, 0, data, size, MPI_BYTE, window.win);
            MPI_Win_unlock(0, window.win);
            memset(local, 0, size);
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
            MPI_Get(local, size, MPI_BYTE, 0, data, size, MPI_BYTE, window.win);
            MPI_Win_flush(0, window.win);
            CHECK_PATTERN(local, size, kind);
            MPI_Accumulate(&one, 1, MPI_INT, 0, flag, 1, MPI_INT, MPI_SUM, window.win);
            MPI_Win_unlock(0, window.win);
        }
        close_window(&window);
    }
    free(local);
    return test_finish();
}
