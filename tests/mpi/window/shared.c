// Shared windows: their layout, and loads and stores across processes.
// @ranks 1 4
// Its windows stay on the host on the GPU routes: it compares a base with its own address.
// @env TEST_HOST_WINDOWS=1
#include "../check.h"

// Rank 0 has nothing, and the others have sizes that are no multiple of a page.
static int ints_of(int rank) { return 3 * rank; }

static void share(MPI_Comm host, int may_have_gaps) {
    int rank, size, unit, *own, *theirs, *end = NULL;
    MPI_Aint bytes;
    MPI_Comm_rank(host, &rank);
    MPI_Comm_size(host, &size);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", may_have_gaps ? "true" : "false");
    MPI_Win win;
    MPI_Win_allocate_shared(ints_of(rank) * sizeof(int), sizeof(int), info, host, &own, &win);
    MPI_Info_free(&info);

    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int index = 0; index < ints_of(rank); index++) own[index] = 100 * rank + index;
    MPI_Win_sync(win);
    MPI_Barrier(host);
    MPI_Win_sync(win);
    for (int other = 1; other < size; other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &theirs);
        CHECK_EQ(bytes, ints_of(other) * sizeof(int));
        CHECK_EQ(unit, sizeof(int));
        CHECK(may_have_gaps || other == 1 || theirs == end);
        for (int index = 0; index < ints_of(other); index++)
            CHECK_EQ(theirs[index], 100 * other + index);
        end = theirs + ints_of(other);

        int got;
        MPI_Get(&got, 1, MPI_INT, other, 2, 1, MPI_INT, win);
        MPI_Win_flush(other, win);
        CHECK_EQ(got, 100 * other + 2);
    }
    MPI_Win_unlock_all(win);

    MPI_Win_shared_query(win, 0, &bytes, &unit, &theirs);
    CHECK_EQ(bytes, 0);
    CHECK(!may_have_gaps || theirs == NULL);

    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &theirs);
    CHECK_EQ(bytes, size > 1 ? ints_of(1) * sizeof(int) : 0);
    CHECK(size == 1 || theirs[0] == 100);
    MPI_Win_free(&win);
}

// MPI_PROC_NULL names the same part on every rank, even where it is out of reach.
static void query_private_memory(void) {
    char own[8], *base;
    MPI_Aint bytes;
    int unit;
    MPI_Win win;
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK_EQ(bytes, world_rank == 0 ? sizeof own : 0);
    CHECK(base == (world_rank == 0 ? own : NULL));
    MPI_Win_free(&win);
}

int main(void) {
    test_start();
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    share(host, 0);
    share(host, 1);
    query_private_memory();

    int host_size;
    MPI_Comm_size(host, &host_size);
    if (host_size < world_size) {
        void *base;
        MPI_Win win;
        return_errors();
        CHECK_ERROR(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                    MPI_ERR_RMA_SHARED);
    }
    MPI_Comm_free(&host);
    return test_finish();
}
