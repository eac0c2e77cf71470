// Ranks get SIGKILL at random moments of mixed traffic, and of the recovery from it. No call may
// succeed with wrong data, and the survivors must end with one total. `cargo xtask suite kills`
// runs many seeds.
//
// The arguments are the seed and the number of deaths. A third, `outside`, says that something else
// kills the ranks.
// @ranks 6
// @timeout 15
// @deaths 2
// @on shm tcp mixed in-memory
// @env WEFT_SHARED_COLLECTIVES_AFTER=4
// @args 1 2
// @args 2 2
#include "deaths.h"
#include <time.h>

enum { MOST_RANKS = 16, STEPS = 12, LONGEST = 1 << 17 };

// A communicator, with each member's rank in MPI_COMM_WORLD.
typedef struct {
    MPI_Comm comm;
    int rank, size, names[MOST_RANKS];
} Team;

static uint64_t seed;
// Counts the steps, also those that a failure has skipped, so that each has data of its own.
static int step;
static uint64_t out[LONGEST], in[LONGEST];

// The same at every rank.
static int draw(int index, int bound) {
    uint64_t word = pattern_word(pattern_word(index, seed), step);
    return (int)((word >> 16) % (unsigned)bound);
}

static void describe(Team *team) {
    MPI_Group group, world;
    int ranks[MOST_RANKS];
    MPI_Comm_rank(team->comm, &team->rank);
    MPI_Comm_size(team->comm, &team->size);
    for (int i = 0; i < team->size; i++) ranks[i] = i;
    MPI_Comm_group(team->comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, team->size, ranks, world, team->names);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static uint64_t word_of(const Team *team, int rank, int index) {
    return pattern_word(index, step * MOST_RANKS + team->names[rank]);
}

// `count` words at `at` are the sums, over ranks `first` to `last`, of their words from `from` on.
static void check_words(const Team *team, int at, int count, int first, int last, int from) {
    for (int i = 0; i < count; i++) {
        uint64_t sum = 0;
        for (int rank = first; rank <= last; rank++) sum += word_of(team, rank, from + i);
        CHECK_MSG(in[at + i] == sum, "step %d, of kind %d: word %d is wrong", step, draw(0, 12),
                  at + i);
    }
}

static int succeeded(int code) {
    CHECK_MSG(code == MPI_SUCCESS || code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED ||
                  code == MPIX_ERR_PROC_FAILED_PENDING,
              "step %d gave code %d", step, code);
    return code == MPI_SUCCESS;
}

static int shift(const Team *team, int count, int has_wildcard) {
    int distance = draw(3, team->size), to = (team->rank + distance) % team->size;
    int from = (team->rank + team->size - distance) % team->size;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, count, MPI_UINT64_T, has_wildcard ? MPI_ANY_SOURCE : from, step, team->comm,
              &requests[0]);
    (draw(4, 2) ? MPI_Isend : MPI_Issend)(out, count, MPI_UINT64_T, to, step, team->comm,
                                          &requests[1]);
    if (MPI_Waitall(2, requests, statuses) != MPI_SUCCESS) {
        // That ends those that are left, so the buffers are free again.
        MPIX_Comm_revoke(team->comm);
        for (int i = 0; i < 2; i++) {
            succeeded(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
            CHECK(requests[i] == MPI_REQUEST_NULL);
        }
        return 0;
    }
    check_words(team, 0, count, from, from, 0);
    return 1;
}

// False if a rank has died, or another has given up.
static int communicate(const Team *team) {
    const MPI_Datatype T = MPI_UINT64_T;
    MPI_Comm comm = team->comm;
    MPI_Request request;
    int me = team->rank, size = team->size, last = size - 1, root = draw(3, size);
    int n = draw(2, (LONGEST >> draw(1, 18)) + 1), block = n / size, kind = draw(0, 12);
    for (int i = 0; i < n; i++) out[i] = word_of(team, me, i), in[i] = 0;
    switch (kind) {
    case 0:
    case 1:
        return shift(team, n, kind);
    case 2:
        // A pipeline of blocking calls.
        if (me > 0 && !succeeded(MPI_Recv(in, n, T, me - 1, step, comm, MPI_STATUS_IGNORE)))
            return 0;
        if (me > 0) check_words(team, 0, n, me - 1, me - 1, 0);
        return me == last || succeeded(MPI_Send(out, n, T, me + 1, step, comm));
    case 3:
        return succeeded(MPI_Barrier(comm));
    case 4:
        if (!succeeded(MPI_Bcast(me == root ? out : in, n, T, root, comm))) return 0;
        if (me != root) check_words(team, 0, n, root, root, 0);
        return 1;
    case 5:
        if (!succeeded(MPI_Reduce(out, in, n, T, MPI_SUM, root, comm))) return 0;
        if (me == root) check_words(team, 0, n, 0, last, 0);
        return 1;
    case 6:
        if (!succeeded(MPI_Allreduce(out, in, n, T, MPI_SUM, comm))) return 0;
        check_words(team, 0, n, 0, last, 0);
        return 1;
    case 7:
        CHECK_EQ(MPI_Iallreduce(out, in, n, T, MPI_SUM, comm, &request), MPI_SUCCESS);
        if (!succeeded(MPI_Wait(&request, MPI_STATUS_IGNORE))) return 0;
        check_words(team, 0, n, 0, last, 0);
        return 1;
    case 8:
    case 9:
        if (!succeeded(
                (kind == 8 ? MPI_Allgather : MPI_Alltoall)(out, block, T, in, block, T, comm)))
            return 0;
        for (int rank = 0; rank < size; rank++)
            check_words(team, rank * block, block, rank, rank, kind == 8 ? 0 : me * block);
        return 1;
    case 10:
        if (!succeeded(MPI_Reduce_scatter_block(out, in, block, T, MPI_SUM, comm))) return 0;
        check_words(team, 0, block, 0, last, me * block);
        return 1;
    default:
        if (!succeeded(MPI_Scan(out, in, n, T, MPI_SUM, comm))) return 0;
        check_words(team, 0, n, 0, me, 0);
        return 1;
    }
}

static int all_succeeded(MPI_Comm comm, int flag) {
    return succeeded(MPIX_Comm_agree(comm, &flag)) && flag;
}

// Makes a second communicator, has traffic on both, and sums the ranks' names. All give one answer.
static int run_epoch(const Team *all, long *total) {
    Team part;
    long sum = world_rank + 1, expected = 0;
    int end = step + STEPS + 1, colours = draw(0, 3);
    int is_right =
        succeeded(colours ? MPI_Comm_split(all->comm, all->rank % colours, -all->rank, &part.comm)
                          : MPI_Comm_dup(all->comm, &part.comm));
    if (!is_right) MPIX_Comm_revoke(all->comm);
    // A rank that has no handle could not revoke it.
    is_right = all_succeeded(all->comm, is_right);
    if (is_right) describe(&part);
    while (is_right && ++step < end) is_right = communicate(draw(5, 3) ? all : &part);
    step = end;
    is_right =
        is_right && succeeded(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, all->comm));
    for (int i = 0; i < all->size; i++) expected += all->names[i] + 1;
    if (is_right) CHECK_EQ(sum, expected);
    if (!is_right) MPIX_Comm_revoke(all->comm);
    if (!is_right && part.comm != MPI_COMM_NULL) MPIX_Comm_revoke(part.comm);
    is_right = all_succeeded(all->comm, is_right);
    if (part.comm != MPI_COMM_NULL) CHECK_EQ(MPI_Comm_free(&part.comm), MPI_SUCCESS);
    if (is_right) *total += sum;
    return is_right;
}

// The kernel sends the signal, so it comes at any instruction.
static void die_in(long microseconds) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    long delay = (1 + microseconds) * (in_lab() ? 50 : 1);
    struct itimerspec when = {.it_value = {delay / 1000000, delay % 1000000 * 1000}};
    timer_t timer;
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &when, NULL), 0);
}

// This rank's place in a random order.
static int place_in_line(void) {
    int place = 0, own = draw(100 + world_rank, 1 << 30);
    for (int rank = 0; rank < world_size; rank++) place += draw(100 + rank, 1 << 30) < own;
    return place;
}

static int finish(Team *all, long total) {
    long range[2] = {total, -total};
    CHECK_EQ(MPI_Allreduce(MPI_IN_PLACE, range, 2, MPI_LONG, MPI_MAX, all->comm), MPI_SUCCESS);
    CHECK(range[0] == total && range[1] == -total);
    MPI_Comm_free(&all->comm);
    return survivor_finish();
}

int main(int argc, char **argv) {
    mortal_start();
    CHECK(argc > 2 && world_size <= MOST_RANKS);
    seed = atoi(argv[1]);
    int deaths = atoi(argv[2]), place = place_in_line(), dies = argc == 3 && place < deaths;
    // The first victim dies in the traffic. Each of the others does so too, or while it recovers.
    int dies_recovering = dies && place > 0 && draw(200 + place, 2);
    long delay = draw(300 + place, dies_recovering ? 400 : 40000), total = 0;
    Team all = {.comm = MPI_COMM_WORLD};
    describe(&all);
    if (dies && !dies_recovering) die_in(delay);
    if (argc > 3 && world_rank == 0) printf("running\n"), fflush(stdout);

    for (;;) {
        while (run_epoch(&all, &total))
            if (all.size == world_size - deaths) return finish(&all, total);
        MPI_Comm broken = all.comm;
        if (dies_recovering) die_in(delay);
        CHECK_EQ(MPIX_Comm_shrink(broken, &all.comm), MPI_SUCCESS);
        if (broken != MPI_COMM_WORLD) CHECK_EQ(MPI_Comm_free(&broken), MPI_SUCCESS);
        describe(&all);
    }
}
