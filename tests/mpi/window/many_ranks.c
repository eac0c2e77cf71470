// Above 64 ranks a window lists only the parts that are mapped, and every access is still checked.
// @ranks 67
// @on shm mixed
// @abi standard
#include "../check.h"

// Every fifth part is empty, and the last is the longest.
static int longs_of(int rank) { return rank % 5 == 0 ? 0 : rank; }

static void check_window(int allocates, int has_one_unit) {
    MPI_Win win;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    int len = longs_of(world_rank), unit = has_one_unit || world_rank % 3 ? sizeof(long) : 1;
    long own[world_size], *base = own;
    if (allocates) {
        MPI_Win_allocate(len * sizeof(long), len ? unit : 1, info, MPI_COMM_WORLD, &base, &win);
        CHECK_EQ((uintptr_t)base % 65536, 0);
    } else {
        MPI_Win_create(base, len * sizeof(long), len ? unit : 1, info, MPI_COMM_WORLD, &win);
    }
    MPI_Info_free(&info);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int i = 0; i < len; i++) base[i] = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    CHECK_EQ(MPI_Win_lock_all(0, win), MPI_SUCCESS);
    for (int distance = 1; distance <= 2; distance++) {
        int target = (world_rank + distance) % world_size, end = longs_of(target);
        int scale = has_one_unit || target % 3 ? 1 : sizeof(long);
        long value = distance;
        if (end > 0)
            CHECK_EQ(MPI_Accumulate(&value, 1, MPI_LONG, target, (end - 1) * scale, 1, MPI_LONG,
                                    MPI_SUM, win),
                     MPI_SUCCESS);
        CHECK_EQ(MPI_Win_flush(target, win), MPI_SUCCESS);
        // The origin refuses this, or else the target does.
        int code = MPI_Put(&value, 1, MPI_LONG, target, end * scale, 1, MPI_LONG, win);
        CHECK_ERROR(code != MPI_SUCCESS ? code : MPI_Win_flush(target, win), MPI_ERR_RMA_RANGE);
    }
    CHECK_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Win_fence(0, win);
    for (int i = 0; i < len; i++) CHECK_EQ(base[i], i == len - 1 ? 3 : 0);
    MPI_Win_free(&win);
}

int main(void) {
    test_start();
    for (int allocates = 0; allocates < 2; allocates++)
        for (int has_one_unit = 0; has_one_unit < 2; has_one_unit++)
            check_window(allocates, has_one_unit);
    return test_finish();
}
