// The wait and test calls, on `size` requests. The time is for one request.
#include "kernel.h"

enum { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME };

static MPI_Request *requests;
static int *indices;

static void open_row(const struct work *work) {
    requests = page_aligned(work->size * sizeof(MPI_Request));
    indices = page_aligned(work->size * sizeof *indices);
}

static void close_row(const struct work *work) {
    (void)work;
    free(requests);
    free(indices);
}

// Makes one call, and gives the number of requests that it completed.
static int complete(int call, int count, int done) {
    int ended = 1;
    switch (call) {
    case WAIT:
        MPI_Wait(&requests[done], MPI_STATUS_IGNORE);
        break;
    case WAITALL:
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        break;
    case WAITANY:
        MPI_Waitany(count, requests, indices, MPI_STATUS_IGNORE);
        break;
    case WAITSOME:
        MPI_Waitsome(count, requests, &ended, indices, MPI_STATUSES_IGNORE);
        break;
    case TEST:
        MPI_Test(&requests[done], &ended, MPI_STATUS_IGNORE);
        break;
    case TESTALL:
        MPI_Testall(count, requests, &ended, MPI_STATUSES_IGNORE);
        break;
    case TESTANY:
        MPI_Testany(count, requests, indices, &ended, MPI_STATUS_IGNORE);
        break;
    case TESTSOME:
        MPI_Testsome(count, requests, &ended, indices, MPI_STATUSES_IGNORE);
        break;
    }
    return call == WAITALL || call == TESTALL ? ended * count : ended;
}

static void post_receives(const struct work *work) {
    for (int i = 0; i < work->size; i++)
        MPI_Irecv(work->in + i, 8, MPI_BYTE, peer, i, WORLD, &requests[i]);
}

static double completed(const struct work *work, int repeats) {
    int count = work->size;
    fill(work->out, count, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        post_receives(work);
        for (int tag = 0; tag < count; tag++)
            MPI_Send(work->out + tag, 8, MPI_BYTE, peer, tag, WORLD);
        for (int done = 0; done < count;) done += complete(work->variant, count, done);
    }
    double seconds = each(start, (double)count * repeats);
    verify(work->in, count, repeats + peer);
    return seconds;
}

static void cancel_receives(const struct work *work) {
    for (int i = 0; i < work->size; i++) {
        MPI_Status status;
        int is_cancelled;
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        require(is_cancelled, "a receive was not cancelled");
    }
}

// The time of one call that finds nothing.
static double in_vain(const struct work *work, int repeats) {
    int ended = 0;
    post_receives(work);
    double start = started();
    for (int i = 0; i < repeats; i++) ended += complete(work->variant, work->size, 0);
    double seconds = each(start, repeats);
    require(!ended, "a receive ended with no message");
    cancel_receives(work);
    return seconds;
}

static double cancelled(const struct work *work, int repeats) {
    double start = started();
    for (int i = 0; i < repeats; i++) {
        post_receives(work);
        cancel_receives(work);
    }
    return each(start, (double)work->size * repeats);
}

static void add_kernels(void) {
    static const char *const CALLS[] = {"wait", "waitall", "waitany", "waitsome",
                                        "test", "testall", "testany", "testsome"};
    for (int call = WAIT; call <= TESTSOME; call++)
        ADD(CALLS[call], completed, "fn", call, .room = 8);
    for (int call = TEST; call <= TESTSOME; call++)
        ADD(named("%s_in_vain", CALLS[call]), in_vain, call == TEST ? "w" : "n", call, .room = 8);
    ADD("cancel", cancelled, "f", .room = 8);
}

const struct family COMPLETION = {"completion", add_kernels, open_row, close_row,
                                  .takes_pairs = true};
