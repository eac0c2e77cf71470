// A rank dies at a random moment while windows are made, used in every way, and freed. Every call
// ends, and what one reports as done is right.
// @ranks 4
// @on shm tcp mixed in-memory
// @deaths 1
// @args cycle
// @args counter
#include "window_file.h"

enum { LARGE = 6000, TWINS = LARGE, CELLS = LARGE + 2 };

static long out[LARGE], in[LARGE];

static int exchange(MPI_Win win, const long *base, int round) {
    int next = after(world_rank, 1), previous = after(world_rank, world_size - 1);
    fill_pattern(out, sizeof out, 2 * round + world_rank);
    if (!SUCCEEDS(MPI_Win_fence(0, win)) ||
        !SUCCEEDS(MPI_Put(out, LARGE, MPI_LONG, next, 0, LARGE, MPI_LONG, win)) ||
        !SUCCEEDS(MPI_Win_fence(MPI_MODE_NOSUCCEED, win)))
        return 0;
    CHECK_PATTERN(base, sizeof out, 2 * round + previous);

    MPI_Group pair = neighbours();
    int is_done = SUCCEEDS(MPI_Win_post(pair, 0, win)) && SUCCEEDS(MPI_Win_start(pair, 0, win)) &&
                  SUCCEEDS(MPI_Get(in, LARGE, MPI_LONG, next, 0, LARGE, MPI_LONG, win)) &&
                  SUCCEEDS(MPI_Win_complete(win)) && SUCCEEDS(MPI_Win_wait(win));
    MPI_Group_free(&pair);
    if (is_done) CHECK_PATTERN(in, sizeof in, 2 * round + world_rank);
    return is_done;
}

// The two cells differ only under an exclusive lock.
static int raise_twins(MPI_Win win, int target) {
    long twins[2];
    if (!SUCCEEDS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win))) return 0;
    int is_done = SUCCEEDS(MPI_Get(twins, 2, MPI_LONG, target, TWINS, 2, MPI_LONG, win)) &&
                  SUCCEEDS(MPI_Win_flush(target, win));
    if (is_done) CHECK_EQ(twins[0]++, twins[1]++);
    for (int i = 0; i < 2 && is_done; i++)
        is_done = SUCCEEDS(MPI_Put(&twins[i], 1, MPI_LONG, target, TWINS + i, 1, MPI_LONG, win)) &&
                  SUCCEEDS(MPI_Win_flush(target, win));
    return SUCCEEDS(MPI_Win_unlock(target, win)) && is_done;
}

static void cycle(MPI_Comm comm) {
    // With it, the ranks of each host have a step of their own.
    MPI_Info aligned;
    MPI_Info_create(&aligned);
    MPI_Info_set(aligned, "mpi_minimum_memory_alignment", "1048576");
    for (int round = 0, is_whole = 1; is_whole; round++) {
        long *base;
        MPI_Win win;
        int code = try_window(comm, round % 4 == 3 ? aligned : MPI_INFO_NULL, round % 2, CELLS,
                              &base, &win);
        if (class_of(code) == MPIX_ERR_REVOKED || !SUCCEEDS(code)) break;
        // No rank is known to have its window yet.
        for (int step = 0; step < 2 * world_size; step++)
            is_whole &= raise_twins(win, after(world_rank, step));
        is_whole = is_whole && exchange(win, base, round);
        if (!is_whole) CHECK_OK(MPIX_Comm_revoke(comm));
        is_whole &= SUCCEEDS(MPI_Win_free(&win));
        if (round % 2 == 0) free(base);
    }
    CHECK_OK(MPIX_Comm_revoke(comm));
    MPI_Info_free(&aligned);
}

// Shared locks and accumulates of one word outlive any death, so none of these calls may fail.
static void draw_tickets(MPI_Win win, int victim, const long *base) {
    int target = after(victim, 2), is_dead = 0;
    long one = 1, last = -1, drawn = 0;
    for (int left = 50; left > 0; left -= is_dead) {
        long ticket;
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win));
        CHECK_OK(MPI_Fetch_and_op(&one, &ticket, MPI_LONG, target, 0, MPI_SUM, win));
        CHECK_OK(MPI_Win_unlock(target, win));
        CHECK(ticket > last);
        last = ticket;
        drawn++;
        if (world_rank != victim && drawn % 16 == 0)
            is_dead =
                !SUCCEEDS(MPI_Iprobe(victim, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE));
    }
    CHECK(raise_twins(win, target));
    drawn = meet_survivors(victim, drawn);
    if (world_rank == target) CHECK(base[0] >= drawn && base[TWINS] == world_size - 1);
    free_broken(win);
}

int main(int count, char **arguments) {
    mortal_start();
    CHECK_EQ(count, 2);
    MPI_Comm comm;
    long *base;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int is_cycle = strcmp(arguments[1], "cycle") == 0;
    MPI_Win win = is_cycle ? MPI_WIN_NULL : new_window(1, CELLS, &base);
    int victim = random_below(world_size), delay = 1 + random_below(50000);
    await_others(victim);
    if (world_rank == victim) die_in(delay);
    if (is_cycle) cycle(comm);
    else draw_tickets(win, victim, base);
    await_death(victim);
    MPI_Comm_free(&comm);
    return survivor_finish();
}
