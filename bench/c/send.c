// Each mode of sending, streams of messages, and long queues to match against.
#include "kernel.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum { BLOCKING, NONBLOCKING };

static void send_to_peer(const struct work *work) {
    MPI_Send(work->out, work->size, MPI_BYTE, peer, 0, WORLD);
}

static void receive_from_peer(const struct work *work) {
    MPI_Recv(work->in, work->size, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

// One way. The buffers are left alone between messages, as in the IMB and OSU benchmarks.
double pingpong(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        if (side == 0) send_to_peer(work);
        receive_from_peer(work);
        if (side == 1) send_to_peer(work);
    }
    double seconds = each(start, 2.0 * repeats);
    verify(work->in, work->words, repeats + peer);
    return seconds;
}

// One way. Every message is written and read, so the data has to cross between the caches.
static double touched(const struct work *work, int repeats) {
    double start = started();
    for (int turn = 0; turn < 2 * repeats; turn++) {
        if (turn % 2 == side) {
            fill(work->out, work->words, turn);
            send_to_peer(work);
        } else {
            receive_from_peer(work);
            verify(work->in, work->words, turn);
        }
    }
    return each(start, 2.0 * repeats);
}

static void send_in_mode(const struct work *work) {
    typedef int blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    typedef int nonblocking(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    static blocking *const SENDS[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static nonblocking *const ISENDS[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    MPI_Request request;
    if (work->form == BLOCKING) {
        SENDS[work->variant](work->out, work->size, MPI_BYTE, peer, 0, WORLD);
    } else {
        ISENDS[work->variant](work->out, work->size, MPI_BYTE, peer, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

// One way. Each receive is posted before its message is sent, as the ready mode demands.
static double in_mode(const struct work *work, int repeats) {
    MPI_Request request;
    fill(work->out, work->words, repeats + rank);
    MPI_Irecv(work->in, work->size, MPI_BYTE, peer, 0, WORLD, &request);
    double start = started();
    for (int left = repeats - 1; left >= 0; left--) {
        if (side == 0) send_in_mode(work);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (left) MPI_Irecv(work->in, work->size, MPI_BYTE, peer, 0, WORLD, &request);
        if (side == 1) send_in_mode(work);
    }
    double seconds = each(start, 2.0 * repeats);
    verify(work->in, work->words, repeats + peer);
    return seconds;
}

static double buffered(const struct work *work, int repeats) {
    // An earlier message may hold its place for a while after it has arrived.
    int bytes = 8 * (work->size + MPI_BSEND_OVERHEAD);
    void *buffer = page_aligned(bytes);
    MPI_Buffer_attach(buffer, bytes);
    double seconds = in_mode(work, repeats);
    MPI_Buffer_detach(&buffer, &bytes);
    free(buffer);
    return seconds;
}

// One way.
static double wildcard(const struct work *work, int repeats) {
    MPI_Status status = {0};
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        if (side == 0) send_to_peer(work);
        MPI_Recv(work->in, work->size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        if (side == 1) send_to_peer(work);
    }
    double seconds = each(start, 2.0 * repeats);
    require(status.MPI_SOURCE == peer, "wrong source");
    verify(work->in, work->words, repeats + peer);
    return seconds;
}

static double to_self(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Sendrecv(work->out, work->size, MPI_BYTE, rank, 0, work->in, work->size, MPI_BYTE, rank,
                     0, WORLD, MPI_STATUS_IGNORE);
    double seconds = each(start, repeats);
    verify(work->in, work->words, repeats);
    return seconds;
}

static double in_flight(const struct work *work, int repeats, int window) {
    MPI_Request requests[IN_FLIGHT];
    fill(work->out, window * work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        for (int slot = 0; slot < window; slot++) {
            size_t at = slot * work->words;
            if (side == 0)
                MPI_Isend(work->out + at, work->size, MPI_BYTE, peer, 0, WORLD, &requests[slot]);
            else MPI_Irecv(work->in + at, work->size, MPI_BYTE, peer, 0, WORLD, &requests[slot]);
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        if (side == 0) MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
        else MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
    }
    double seconds = each(start, (double)window * repeats);
    if (side == 1) verify(work->in, window * work->words, repeats);
    return seconds;
}

double rate(const struct work *work, int repeats) { return in_flight(work, repeats, IN_FLIGHT); }

static double stream(const struct work *work, int repeats) { return in_flight(work, repeats, 4); }

// Sends `size` messages, each with its own tag, and receives them from the last to the first.
static double reverse(const struct work *work, int repeats) {
    MPI_Request *requests = page_aligned(work->size * sizeof(MPI_Request));
    fill(work->out, work->size, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        for (int tag = 0; tag < work->size; tag++) {
            int late = work->size - 1 - tag;
            if (side == 1)
                MPI_Recv(work->in + late, 8, MPI_BYTE, peer, late, WORLD, MPI_STATUS_IGNORE);
            else MPI_Isend(work->out + tag, 8, MPI_BYTE, peer, tag, WORLD, &requests[tag]);
        }
        if (side == 0) MPI_Waitall(work->size, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
    }
    double seconds = each(start, repeats);
    if (side == 1) verify(work->in, work->size, repeats);
    free(requests);
    return seconds;
}

static void add_kernels(void) {
    ADD("pingpong", pingpong, "smlxh", .floor = "ring");
    ADD("touched", touched, "mlx");
    ADD("ssend", in_mode, "sml", SYNCHRONOUS, BLOCKING);
    ADD("bsend", buffered, "sml", BUFFERED, BLOCKING);
    ADD("rsend", in_mode, "sml", READY, BLOCKING, .floor = "ring");
    ADD("isend", in_mode, "sml", STANDARD, NONBLOCKING, .floor = "ring");
    ADD("issend", in_mode, "sl", SYNCHRONOUS, NONBLOCKING);
    ADD("ibsend", buffered, "sl", BUFFERED, NONBLOCKING);
    ADD("irsend", in_mode, "sl", READY, NONBLOCKING, .floor = "ring");
    ADD("wildcard", wildcard, "sm", .floor = "ring");
    ADD("to_self", to_self, "sl", .floor = "copy");
    ADD("rate", rate, "sm", .room = IN_FLIGHT);
    ADD("stream", stream, "lx", .room = 4);
    ADD("reverse", reverse, "n", .room = 8);
}

const struct family SEND = {"send", add_kernels, .takes_pairs = true};
