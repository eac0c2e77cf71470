// A rank dies with a shared lock, an exclusive one, and a place in the queue for a third. Only what
// it was changing alone is lost. Calls on it fail, and those between the living go on.
// @ranks 4
// @on shm tcp mixed in-memory
// @deaths 1
// @args allocate 0
// @args create 3
#include "window_file.h"

enum { LARGE = 20000 };

static void increment_alone(MPI_Win win, int target) {
    long value;
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win));
    CHECK_OK(MPI_Get(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, win));
    CHECK_OK(MPI_Win_flush(target, win));
    value++;
    CHECK_OK(MPI_Put(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, win));
    CHECK_OK(MPI_Win_unlock(target, win));
}

static void check_calls_on_the_dead(MPI_Win win, int victim) {
    static long large[LARGE];
    long one = 1, old;
    MPI_Request request;
    CHECK_FAILED(MPI_Put(large, LARGE, MPI_LONG, victim, 0, LARGE, MPI_LONG, win));
    CHECK_FAILED(MPI_Get(&old, 1, MPI_LONG, victim, 0, 1, MPI_LONG, win));
    CHECK_FAILED(MPI_Accumulate(&one, 1, MPI_LONG, victim, 0, 1, MPI_LONG, MPI_SUM, win));
    CHECK_FAILED(MPI_Fetch_and_op(&one, &old, MPI_LONG, victim, 0, MPI_SUM, win));
    CHECK_FAILED(MPI_Compare_and_swap(&one, &one, &old, MPI_LONG, victim, 0, win));
    CHECK_FAILED(MPI_Rget(&old, 1, MPI_LONG, victim, 0, 1, MPI_LONG, win, &request));
    CHECK_FAILED(MPI_Win_flush(victim, win));
}

int main(int count, char **arguments) {
    mortal_start();
    CHECK_EQ(count, 3);
    int is_allocated = strcmp(arguments[1], "allocate") == 0, victim = atoi(arguments[2]);
    int holder = after(victim, 1), one = 1;
    // On the route `mixed`, the first shares the victim's host and the second does not.
    int targets[] = {after(victim, 2), after(victim, 3)};
    long *bases[4], value = 1;
    MPI_Win shared = new_window(is_allocated, 1, &bases[0]);
    MPI_Win exclusive = new_window(is_allocated, 1, &bases[1]);
    MPI_Win queued = new_window(is_allocated, 1, &bases[2]);
    MPI_Win all = new_window(is_allocated, LARGE, &bases[3]);
    int awaited = targets[is_allocated ? 0 : 1];

    CHECK_OK(MPI_Win_lock_all(0, all));
    if (world_rank == holder) CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, awaited, 0, queued));
    for (int i = 0; i < 2 && world_rank == victim; i++) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, targets[i], 0, shared));
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, targets[i], 0, exclusive));
        CHECK_OK(MPI_Put(&value, 1, MPI_LONG, targets[i], 0, 1, MPI_LONG, exclusive));
        CHECK_OK(MPI_Win_flush(targets[i], exclusive));
    }
    MPI_Bcast(&one, 1, MPI_INT, holder, MPI_COMM_WORLD);
    if (world_rank == victim) {
        for (int step = 1; step < world_size; step++)
            MPI_Ssend(NULL, 0, MPI_BYTE, after(victim, step), 0, MPI_COMM_WORLD);
        die_in(50000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, awaited, 0, queued);
        pause();
    }
    MPI_Recv(NULL, 0, MPI_BYTE, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    // Some wait for each kind of lock while the victim dies.
    if (world_rank != holder) increment_alone(shared, targets[0]);
    for (int i = 0; i < 2; i++) {
        CHECK_FAILED(MPI_Win_lock(MPI_LOCK_SHARED, targets[i], 0, exclusive));
        CHECK_FAILED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, targets[i], 0, exclusive));
    }
    await_death(victim);
    if (world_rank == holder) CHECK_OK(MPI_Win_unlock(awaited, queued));
    increment_alone(shared, targets[1]);
    increment_alone(queued, awaited);
    increment_alone(exclusive, holder);
    CHECK_FAILED(MPI_Win_lock(MPI_LOCK_SHARED, victim, 0, shared));

    check_calls_on_the_dead(all, victim);
    for (int round = 0; round < 100; round++)
        CHECK_OK(MPI_Accumulate(&value, 1, MPI_LONG, holder, 0, 1, MPI_LONG, MPI_SUM, all));
    CHECK_OK(MPI_Win_flush_all(all));
    SUCCEEDS(MPI_Win_unlock_all(all));
    meet_survivors(victim, 0);

    // An epoch that begins after the death fails only what is lost.
    CHECK_OK(MPI_Win_lock_all(0, exclusive));
    CHECK_OK(MPI_Get(&value, 1, MPI_LONG, holder, 0, 1, MPI_LONG, exclusive));
    CHECK_FAILED(MPI_Get(&value, 1, MPI_LONG, targets[0], 0, 1, MPI_LONG, exclusive));
    CHECK_OK(MPI_Win_unlock_all(exclusive));
    CHECK_EQ(value, 3);
    CHECK_EQ(*bases[0], world_rank == holder ? 0 : world_rank == targets[0] ? 2 : 3);
    CHECK_EQ(*bases[2], world_rank == awaited ? 3 : 0);
    CHECK_EQ(*bases[3], world_rank == holder ? 300 : 0);
    meet_survivors(victim, 0);

    // An open epoch does not stand in the way of freeing.
    CHECK_OK(MPI_Win_lock_all(0, all));
    MPI_Win windows[] = {shared, exclusive, queued, all};
    for (int i = 0; i < LENGTH(windows); i++) free_broken(windows[i]);
    CHECK_FAILED(try_window(MPI_COMM_WORLD, MPI_INFO_NULL, is_allocated, 1, &bases[0], &all));
    return survivor_finish();
}
