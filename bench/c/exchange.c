// Messages in both directions at once, of any number of bytes.
#include "kernel.h"

enum { REQUESTS, SENDRECV, ISENDRECV, REPLACE };

static void fill_bytes(uint64_t *words, int bytes, uint64_t first) {
    fill(words, bytes / 8 + 1, first);
}

static void verify_bytes(const uint64_t *words, int bytes, uint64_t first) {
    uint64_t last = first + bytes / 8;
    verify(words, bytes / 8, first);
    require(memcmp(words + bytes / 8, &last, bytes % 8) == 0, "wrong data in the last bytes");
}

static void swap(const struct work *work) {
    MPI_Request requests[2];
    int size = work->size;
    switch (work->variant) {
    case REQUESTS:
        MPI_Irecv(work->in, size, MPI_BYTE, peer, 0, WORLD, &requests[0]);
        MPI_Isend(work->out, size, MPI_BYTE, peer, 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        break;
    case SENDRECV:
        MPI_Sendrecv(work->out, size, MPI_BYTE, peer, 0, work->in, size, MPI_BYTE, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
        break;
    case ISENDRECV:
        MPI_Isendrecv(work->out, size, MPI_BYTE, peer, 0, work->in, size, MPI_BYTE, peer, 0, WORLD,
                      requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        break;
    case REPLACE:
        MPI_Sendrecv_replace(work->in, size, MPI_BYTE, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE);
        break;
    }
}

double exchange(const struct work *work, int repeats) {
    fill_bytes(work->out, work->size, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) swap(work);
    double seconds = each(start, repeats);
    verify_bytes(work->in, work->size, repeats + peer);
    return seconds;
}

// An odd number of times, so that each rank ends with its peer's data.
static double replace(const struct work *work, int repeats) {
    fill_bytes(work->in, work->size, repeats + rank);
    double start = started();
    for (int i = 0; i < (repeats | 1); i++) swap(work);
    double seconds = each(start, repeats | 1);
    verify_bytes(work->in, work->size, repeats + peer);
    return seconds;
}

// Every message is written and read.
static double touched(const struct work *work, int repeats) {
    double start = started();
    for (int i = 0; i < repeats; i++) {
        fill_bytes(work->out, work->size, i + rank);
        swap(work);
        verify_bytes(work->in, work->size, i + peer);
    }
    return each(start, repeats);
}

// Between buffers from MPI_Alloc_mem, which an MPI may share between its ranks.
static double allocated(const struct work *work, int repeats) {
    struct work own = *work;
    MPI_Alloc_mem(work->size + 8, MPI_INFO_NULL, &own.out);
    MPI_Alloc_mem(work->size + 8, MPI_INFO_NULL, &own.in);
    fill_bytes(own.out, own.size, 0);
    swap(&own);
    double seconds = exchange(&own, repeats);
    MPI_Free_mem(own.out);
    MPI_Free_mem(own.in);
    return seconds;
}

// With both neighbours on a ring.
static double halo(const struct work *work, int repeats) {
    const int sources[] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    size_t apart = work->words + 1;
    MPI_Request requests[4];
    fill(work->out, 2 * apart, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        for (int way = 0; way < 2; way++)
            MPI_Irecv(work->in + way * apart, work->size, MPI_BYTE, sources[way], way, WORLD,
                      &requests[way]);
        for (int way = 0; way < 2; way++)
            MPI_Isend(work->out + way * apart, work->size, MPI_BYTE, sources[!way], way, WORLD,
                      &requests[2 + way]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
    double seconds = each(start, repeats);
    for (int way = 0; way < 2; way++)
        verify_bytes(work->in + way * apart, work->size, repeats + sources[way] + way * apart);
    return seconds;
}

static void add_kernels(void) {
    ADD("exchange", exchange, "SMLXXX", REQUESTS, .floor = "ring_exchange");
    ADD("exchange_touched", touched, "MLX", REQUESTS);
    ADD("exchange_alloc_mem", allocated, "LX", REQUESTS, .floor = "copy");
    ADD("sendrecv", exchange, "SMLX", SENDRECV, .floor = "ring_exchange");
    ADD("isendrecv", exchange, "SL", ISENDRECV, .floor = "ring_exchange");
    ADD("sendrecv_replace", replace, "SMLX", REPLACE);
    ADD("halo", halo, "SML", .room = 3);
}

const struct family EXCHANGE = {"exchange", add_kernels, .takes_pairs = true};
