// Persistent and partitioned requests. Making them is not timed.
#include "kernel.h"

enum { PARTS = 8 };
enum { STANDARD, SYNCHRONOUS };
enum { ONE_BY_ONE, AS_A_RANGE, POLLED };

static void free_all(int count, MPI_Request *requests) {
    for (int i = 0; i < count; i++) MPI_Request_free(&requests[i]);
}

// One way.
static double restarted(const struct work *work, int repeats) {
    MPI_Request requests[2];
    fill(work->out, work->words, repeats + rank);
    (work->variant == SYNCHRONOUS ? MPI_Ssend_init : MPI_Send_init)(
        work->out, work->size, MPI_BYTE, peer, 0, WORLD, &requests[side]);
    MPI_Recv_init(work->in, work->size, MPI_BYTE, peer, 0, WORLD, &requests[!side]);
    double start = started();
    for (int turn = 0; turn < 2 * repeats; turn++) {
        MPI_Start(&requests[turn % 2]);
        MPI_Wait(&requests[turn % 2], MPI_STATUS_IGNORE);
    }
    double seconds = each(start, 2.0 * repeats);
    verify(work->in, work->words, repeats + peer);
    free_all(2, requests);
    return seconds;
}

// PARTS messages in each direction.
static double startall(const struct work *work, int repeats) {
    MPI_Request requests[2 * PARTS];
    fill(work->out, PARTS * work->words, repeats + rank);
    for (int i = 0; i < PARTS; i++) {
        size_t at = i * work->words;
        MPI_Recv_init(work->in + at, work->size, MPI_BYTE, peer, i, WORLD, &requests[i]);
        MPI_Send_init(work->out + at, work->size, MPI_BYTE, peer, i, WORLD, &requests[PARTS + i]);
    }
    double start = started();
    for (int i = 0; i < repeats; i++) {
        MPI_Startall(2 * PARTS, requests);
        MPI_Waitall(2 * PARTS, requests, MPI_STATUSES_IGNORE);
    }
    double seconds = each(start, repeats);
    verify(work->in, PARTS * work->words, repeats + peer);
    free_all(2 * PARTS, requests);
    return seconds;
}

static void exchange_partitions(int variant, MPI_Request requests[2]) {
    MPI_Startall(2, requests);
    if (variant == AS_A_RANGE) MPI_Pready_range(0, PARTS - 1, requests[1]);
    else
        for (int part = 0; part < PARTS; part++) MPI_Pready(part, requests[1]);
    for (int part = 0, arrived; variant == POLLED && part < PARTS; part += !!arrived)
        MPI_Parrived(requests[0], part, &arrived);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

// PARTS partitions of `size` bytes in each direction.
static double partitioned(const struct work *work, int repeats) {
    MPI_Request requests[2];
    MPI_Precv_init(work->in, PARTS, work->size, MPI_BYTE, peer, 0, WORLD, MPI_INFO_NULL, requests);
    MPI_Psend_init(work->out, PARTS, work->size, MPI_BYTE, peer, 0, WORLD, MPI_INFO_NULL,
                   requests + 1);
    // The two requests find each other in their first use.
    exchange_partitions(ONE_BY_ONE, requests);
    fill(work->out, PARTS * work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) exchange_partitions(work->variant, requests);
    double seconds = each(start, repeats);
    verify(work->in, PARTS * work->words, repeats + peer);
    free_all(2, requests);
    return seconds;
}

static void add_kernels(void) {
    ADD("send_init", restarted, "sml", STANDARD, .floor = "ring");
    ADD("ssend_init", restarted, "s", SYNCHRONOUS);
    ADD("startall", startall, "sml", .room = PARTS);
    ADD("pready", partitioned, "sml", ONE_BY_ONE, .room = PARTS);
    ADD("pready_range", partitioned, "sl", AS_A_RANGE, .room = PARTS);
    ADD("parrived", partitioned, "sl", POLLED, .room = PARTS);
}

const struct family PERSISTENT = {"persistent", add_kernels, .takes_pairs = true};
