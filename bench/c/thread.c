// MPI_THREAD_MULTIPLE: what it costs one thread, and several threads that call at once.
#include <pthread.h>

#include "kernel.h"

enum { THREADS = 2, BURST = 16 };
enum { ONE_COMMUNICATOR, OWN_COMMUNICATORS, TO_SELF, ALLREDUCE };

struct share {
    const struct work *work;
    int index, repeats;
    MPI_Comm comm;
    uint64_t *out, *in;
};

static pthread_barrier_t gate;

// BURST messages in each direction, or BURST reductions.
static void burst(const struct share *share) {
    const struct work *work = share->work;
    int other = work->variant == TO_SELF ? rank : peer;
    MPI_Request requests[2 * BURST];
    for (int i = 0; i < BURST; i++) {
        uint64_t *out = share->out + i * work->words, *in = share->in + i * work->words;
        if (work->variant == ALLREDUCE) {
            MPI_Allreduce(out, in, work->words, MPI_INT64_T, MPI_MAX, share->comm);
            continue;
        }
        MPI_Irecv(in, work->size, MPI_BYTE, other, share->index, share->comm, &requests[i]);
        MPI_Isend(out, work->size, MPI_BYTE, other, share->index, share->comm,
                  &requests[BURST + i]);
    }
    if (work->variant != ALLREDUCE) MPI_Waitall(2 * BURST, requests, MPI_STATUSES_IGNORE);
}

static void *run_share(void *argument) {
    const struct share *share = argument;
    pthread_barrier_wait(&gate);
    for (int i = 0; i < share->repeats; i++) burst(share);
    return NULL;
}

// The time is for one message or reduction, of any thread.
static double threads(const struct work *work, int repeats) {
    struct share shares[THREADS];
    pthread_t handles[THREADS];
    size_t words = BURST * work->words;
    fill(work->out, THREADS * words, repeats + rank);
    pthread_barrier_init(&gate, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        shares[i] =
            (struct share){work, i, repeats, WORLD, work->out + i * words, work->in + i * words};
        if (work->variant != ONE_COMMUNICATOR) MPI_Comm_dup(WORLD, &shares[i].comm);
        if (i > 0) require(!pthread_create(&handles[i], NULL, run_share, &shares[i]), "no thread");
    }
    double start = started();
    run_share(&shares[0]);
    for (int i = 1; i < THREADS; i++) pthread_join(handles[i], NULL);
    double seconds = each(start, (double)THREADS * BURST * repeats);
    int from = work->variant == TO_SELF ? rank : work->variant == ALLREDUCE ? ranks - 1 : peer;
    verify(work->in, THREADS * words, repeats + from);
    for (int i = 0; i < THREADS && work->variant != ONE_COMMUNICATOR; i++)
        MPI_Comm_free(&shares[i].comm);
    pthread_barrier_destroy(&gate);
    return seconds;
}

static void add_kernels(void) {
    ADD("multiple_pingpong", pingpong, "sm", .floor = "ring");
    ADD("multiple_rate", rate, "s", .room = IN_FLIGHT);
    ADD("multiple_exchange", exchange, "sl", .floor = "ring_exchange");
    ADD("threads_one_comm", threads, "s", ONE_COMMUNICATOR, .room = THREADS * BURST);
    ADD("threads_own_comms", threads, "sm", OWN_COMMUNICATORS, .room = THREADS * BURST);
    ADD("threads_to_self", threads, "s", TO_SELF, .room = THREADS * BURST);
    ADD("threads_allreduce", threads, "s", ALLREDUCE, .room = THREADS * BURST);
}

const struct family THREAD = {"thread", add_kernels, .takes_pairs = true, .needs_threads = true};
