// Mixed, checked traffic for as many seconds as the argument says, with communicators, datatypes
// and windows made and freed. Memory and descriptors must end no higher than they were early on.
#define _GNU_SOURCE
#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <unistd.h>

#include "../mpi/check.h"

enum { MOST_BYTES = 2 << 20, MESSAGES = 8 };

static char *outgoing, *incoming;

// The same on every rank.
static uint64_t draws;
static int draw(int below) { return (int)((pattern_word(draws++, 1) >> 16) % (uint64_t)below); }

// Each power of two is about as likely as another.
static int draw_size(int most) {
    int size = draw(2 << draw(21));
    return size < most ? size : most;
}

struct team {
    MPI_Comm comm;
    int rank, size, to, from;
};

static struct team make_team(void) {
    struct team team;
    MPI_Request request;
    switch (draw(4)) {
    case 0:
        MPI_Comm_dup(MPI_COMM_WORLD, &team.comm);
        break;
    case 1:
        MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &team.comm);
        break;
    case 2:
        MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, 0, &team.comm);
        break;
    default:
        MPI_Comm_idup(MPI_COMM_WORLD, &team.comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_rank(team.comm, &team.rank);
    MPI_Comm_size(team.comm, &team.size);
    int step = draw(team.size);
    team.to = (team.rank + step) % team.size;
    team.from = (team.rank + team.size - step) % team.size;
    return team;
}

// Some arrive before their receive is posted, and some after.
static void messages(struct team team) {
    enum { SHARE = MOST_BYTES / MESSAGES };
    MPI_Request requests[2 * MESSAGES];
    int sizes[MESSAGES];
    uint64_t seed = draws;
    for (int i = 0; i < MESSAGES; i++) {
        char *data = outgoing + i * SHARE;
        sizes[i] = draw_size(SHARE);
        fill_pattern(data, sizes[i], seed + team.rank * MESSAGES + i);
        (draw(4) ? MPI_Isend : MPI_Issend)(data, sizes[i], MPI_BYTE, team.to, i, team.comm,
                                           &requests[i]);
    }
    for (int i = MESSAGES - 1; i >= 0; i--)
        MPI_Irecv(incoming + i * SHARE, SHARE, MPI_BYTE, draw(2) ? team.from : MPI_ANY_SOURCE, i,
                  team.comm, &requests[MESSAGES + i]);
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++)
        CHECK_PATTERN(incoming + i * SHARE, sizes[i], seed + team.from * MESSAGES + i);
}

// The datatype is freed while a persistent request still uses it.
static void strided(struct team team) {
    int blocks = 1 + draw_size(MOST_BYTES / 16 - 1);
    uint64_t *spread = (uint64_t *)outgoing;
    MPI_Datatype every_other;
    MPI_Request send;
    MPI_Type_vector(blocks, 1, 2, MPI_UINT64_T, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Send_init(spread, 1, every_other, team.to, MESSAGES, team.comm, &send);
    MPI_Type_free(&every_other);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < blocks; i++) spread[2 * i] = pattern_word(i, team.rank + turn);
        MPI_Start(&send);
        MPI_Recv(incoming, blocks, MPI_UINT64_T, team.from, MESSAGES, team.comm, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK_PATTERN(incoming, 8 * blocks, team.from + turn);
    }
    MPI_Request_free(&send);
}

static void collectives(struct team team) {
    int count = draw_size(MOST_BYTES / 4), *mine = (int *)outgoing, *sums = (int *)incoming;
    MPI_Request request;
    for (int i = 0; i < count; i++) mine[i] = i + team.rank;
    MPI_Iallreduce(mine, sums, count, MPI_INT, MPI_SUM, team.comm, &request);
    MPI_Barrier(team.comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK_EQ(sums[i], (long)i * team.size + team.size * (team.size - 1) / 2);

    int block = draw_size(MOST_BYTES / team.size);
    for (int peer = 0; peer < team.size; peer++)
        fill_pattern(outgoing + peer * block, block, team.rank * team.size + peer);
    MPI_Alltoall(outgoing, block, MPI_BYTE, incoming, block, MPI_BYTE, team.comm);
    for (int peer = 0; peer < team.size; peer++)
        CHECK_PATTERN(incoming + peer * block, block, peer * team.size + team.rank);

    int root = draw(team.size), bytes = draw_size(MOST_BYTES);
    if (team.rank == root) fill_pattern(incoming, bytes, draws);
    MPI_Bcast(incoming, bytes, MPI_BYTE, root, team.comm);
    CHECK_PATTERN(incoming, bytes, draws);
}

// Each rank's window is a counter, and then the data.
static void window(struct team team) {
    int bytes = draw_size(MOST_BYTES - 8);
    int64_t one = 1, before, total;
    char *memory = incoming;
    MPI_Win win;
    if (draw(2)) MPI_Win_allocate(8 + bytes, 1, MPI_INFO_NULL, team.comm, &memory, &win);
    else MPI_Win_create(memory, 8 + bytes, 1, MPI_INFO_NULL, team.comm, &win);
    memset(memory, 0, 8);
    fill_pattern(outgoing, bytes, draws + team.rank);
    MPI_Win_fence(0, win);
    MPI_Put(outgoing, bytes, MPI_BYTE, team.to, 8, bytes, MPI_BYTE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_PATTERN(memory + 8, bytes, draws + team.from);

    memset(outgoing, 0, bytes);
    MPI_Win_lock_all(0, win);
    MPI_Get(outgoing, bytes, MPI_BYTE, team.to, 8, bytes, MPI_BYTE, win);
    MPI_Fetch_and_op(&one, &before, MPI_INT64_T, 0, 0, MPI_SUM, win);
    MPI_Win_unlock_all(win);
    CHECK_PATTERN(outgoing, bytes, draws + team.rank);
    MPI_Allreduce(&before, &total, 1, MPI_INT64_T, MPI_SUM, team.comm);
    CHECK_EQ(total, team.size * (team.size - 1) / 2);
    MPI_Win_free(&win);
}

static long heap_kib(void) {
    struct mallinfo2 heap = mallinfo2();
    return (long)((heap.uordblks + heap.hblkhd) / KIB);
}

static long resident_kib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static long mappings(void) {
    long lines = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    for (int c; (c = getc(file)) != EOF;) lines += c == '\n';
    fclose(file);
    return lines;
}

static long descriptors(void) {
    long entries = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    while (readdir(folder)) entries++;
    closedir(folder);
    return entries;
}

// A leak lifts the lowest level of the last quarter above the highest of the first. The slack is
// for pools and rings that a short run is still filling.
static struct gauge {
    const char *name;
    long (*read)(void);
    long slack, early, late;
} gauges[] = {
    {"heap (KiB)", heap_kib, 1024, 0, LONG_MAX},
    {"resident memory (KiB)", resident_kib, 8192, 0, LONG_MAX},
    {"mappings", mappings, 8, 0, LONG_MAX},
    {"descriptors", descriptors, 0, 0, LONG_MAX},
};

static void measure(int is_early) {
    for (struct gauge *gauge = gauges; gauge < gauges + LENGTH(gauges); gauge++) {
        long level = gauge->read();
        if (is_early && level > gauge->early) gauge->early = level;
        if (!is_early && level < gauge->late) gauge->late = level;
    }
}

static void mixed_round(void) {
    struct team team = make_team();
    messages(team);
    strided(team);
    collectives(team);
    window(team);
    MPI_Comm_free(&team.comm);
}

int main(int count, char **words) {
    enum { ROUNDS_BETWEEN_MEASUREMENTS = 20 };
    test_start();
    double seconds = count == 2 ? atof(words[1]) : 0, start = MPI_Wtime(), done = 0;
    CHECK_MSG(seconds > 0, "usage: soak SECONDS");
    outgoing = allocate(MOST_BYTES);
    incoming = allocate(MOST_BYTES);
    long rounds = 0;
    // However short the run, it has an early and a late measurement.
    for (int is_last = 0; !is_last;) {
        is_last = done >= 1;
        for (int i = 0; i < ROUNDS_BETWEEN_MEASUREMENTS; i++, rounds++) mixed_round();
        if (done < 0.25 || done > 0.75) measure(done < 0.25);
        done = (MPI_Wtime() - start) / seconds;
        MPI_Bcast(&done, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    if (world_rank == 0) printf("%ld rounds in %.0f s\n", rounds, MPI_Wtime() - start);
    for (struct gauge *gauge = gauges; gauge < gauges + LENGTH(gauges); gauge++) {
        if (world_rank == 0) printf("%s: %ld, then %ld\n", gauge->name, gauge->early, gauge->late);
        CHECK_MSG(gauge->late <= gauge->early + gauge->slack, "%s grew from %ld to %ld",
                  gauge->name, gauge->early, gauge->late);
    }
    free(outgoing);
    free(incoming);
    return test_finish();
}
