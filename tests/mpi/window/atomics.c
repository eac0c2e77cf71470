// All ranks at once on the same words: no update is lost, and one origin's keep their order.
// @ranks 1 2 5
// @on shm tcp mixed in-memory connected rxe rxe-connected one-socket
#include "window.h"

enum { TICKETS, SWAPPED, LOCKED, TWIN, SUM, ORDERED, WORDS = ORDERED + 8 };

static struct window window;
static int rounds;

static MPI_Aint at(int word) { return window.start[0] + word * sizeof(long); }

static long fetch(int word) {
    long value;
    MPI_Fetch_and_op(NULL, &value, MPI_LONG, 0, at(word), MPI_NO_OP, window.win);
    MPI_Win_flush(0, window.win);
    return value;
}

static void tickets_are_unique(void) {
    const long one = 1, total = (long)rounds * world_size;
    long *tickets = allocate(rounds * sizeof(long));
    int *drawn = allocate(total * sizeof(int));
    for (int round = 0; round < rounds; round++) {
        MPI_Fetch_and_op(&one, &tickets[round], MPI_LONG, 0, at(TICKETS), MPI_SUM, window.win);
    }
    MPI_Win_flush_local_all(window.win);
    for (int round = 0; round < rounds; round++) {
        CHECK(tickets[round] < total && (round == 0 || tickets[round] > tickets[round - 1]));
        drawn[tickets[round]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, drawn, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int ticket = 0; ticket < total; ticket++) CHECK_EQ(drawn[ticket], 1);
    free(tickets);
    free(drawn);
}

static void count_by_swapping(void) {
    for (long done = 0, guess = 0; done < rounds;) {
        long next = guess + 1, seen;
        MPI_Compare_and_swap(&next, &guess, &seen, MPI_LONG, 0, at(SWAPPED), window.win);
        MPI_Win_flush_local(0, window.win);
        done += seen == guess;
        guess = seen == guess ? next : seen;
    }
}

// More than any queue holds, with no synchronisation in between.
static void accumulates_keep_their_order(void) {
    static const long one = 1, two = 2, five = 5;
    MPI_Aint own = at(ORDERED + world_rank);
    for (int round = 0; round < 10 * rounds; round++) {
        MPI_Accumulate(&one, 1, MPI_LONG, 0, at(SUM), 1, MPI_LONG, MPI_SUM, window.win);
    }
    MPI_Accumulate(&five, 1, MPI_LONG, 0, own, 1, MPI_LONG, MPI_REPLACE, window.win);
    MPI_Accumulate(&two, 1, MPI_LONG, 0, own, 1, MPI_LONG, MPI_PROD, window.win);
    MPI_Accumulate(&one, 1, MPI_LONG, 0, own, 1, MPI_LONG, MPI_SUM, window.win);
    CHECK_EQ(fetch(ORDERED + world_rank), 11);
}

// Plain gets and puts, which only the lock keeps apart. Readers never see half an update.
static void locks_exclude(void) {
    for (int round = 0; round < 2 * rounds; round++) {
        int writes = (round + world_rank) % 2;
        long pair[2];
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window.win);
        MPI_Get(pair, 2, MPI_LONG, 0, at(LOCKED), 2, MPI_LONG, window.win);
        MPI_Win_flush(0, window.win);
        CHECK_EQ(pair[0], pair[1]);
        long next = pair[0] + 1;
        for (int word = LOCKED; writes && word <= TWIN; word++) {
            MPI_Put(&next, 1, MPI_LONG, 0, at(word), 1, MPI_LONG, window.win);
            MPI_Win_flush_all(window.win);
        }
        MPI_Win_unlock(0, window.win);
    }
}

int main(void) {
    test_start();
    rounds = in_lab() ? 20 : world_size > 2 ? 40 : 300;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        window = open_window(kind, WORDS * sizeof(long));
        locks_exclude();
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock_all(0, window.win);
        tickets_are_unique();
        count_by_swapping();
        accumulates_keep_their_order();
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQ(fetch(SWAPPED), rounds * world_size);
        CHECK_EQ(fetch(LOCKED), rounds * world_size);
        CHECK_EQ(fetch(SUM), 10 * rounds * world_size);
        MPI_Win_unlock_all(window.win);
        close_window(&window);
    }
    return test_finish();
}
