// A receiver's limit covers messages with no data too, however they are sent. What it asks for
// still reaches it from behind the messages that are held back.
// @ranks 2 3
// @on shm tcp
// @env WEFT_UNEXPECTED_LIMIT=1048576
// @long gpu gpu-tcp gpu-connected
#include "host.h"

// Unchecked, their envelopes would take several times the limit.
enum { MESSAGES = 30000, FLOOD_TAG = 0, LAST_TAG = 1 };

// Takes in all that the senders will send eagerly.
static void withstand(size_t heap_before, MPI_Comm quiet) {
    int found;
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.15;)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, quiet, &found, MPI_STATUS_IGNORE);
    size_t heap = heap_in_use();
    CHECK_MSG(heap < heap_before + 2 * MIB, "the heap grew by %zu bytes", heap - heap_before);
}

static void receive_flood(void) {
    for (int from = 1; from < world_size; from++)
        for (int i = 0, number; i < MESSAGES; i++) {
            MPI_Recv(&number, 1, MPI_INT, from, FLOOD_TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(number, i);
        }
}

static void blocking_sends(MPI_Comm quiet) {
    size_t heap_before = heap_in_use();
    MPI_Barrier(WORLD);
    if (world_rank == 0) withstand(heap_before, quiet);
    for (int i = 0; i < MESSAGES * (world_rank ? 1 : world_size - 1); i++)
        if (world_rank != 0) MPI_Send(NULL, 0, MPI_INT, 0, FLOOD_TAG, WORLD);
        else MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, FLOOD_TAG, WORLD, MPI_STATUS_IGNORE);
}

static void other_traffic_goes_on(MPI_Comm quiet, MPI_Win window) {
    int sum, one = 1;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, world_size);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    if (world_rank != 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, quiet);
    for (int from = 1; from < world_size && world_rank == 0; from++)
        MPI_Recv(NULL, 0, MPI_INT, from, 0, quiet, MPI_STATUS_IGNORE);
}

static void cancel_a_send(void) {
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Issend(NULL, 0, MPI_INT, 0, FLOOD_TAG, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

enum asking { RECEIVE, WILDCARD, PROBE, MATCHED_PROBE, WAYS };

static void ask_for_last(enum asking how, int from) {
    MPI_Message message;
    if (how == MATCHED_PROBE) {
        MPI_Mprobe(from, LAST_TAG, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
        return;
    }
    if (how == PROBE) MPI_Probe(from, LAST_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, how == WILDCARD ? MPI_ANY_SOURCE : from, LAST_TAG, WORLD,
             MPI_STATUS_IGNORE);
}

static void nonblocking_sends(enum asking how, MPI_Comm quiet, MPI_Win window) {
    static int numbers[MESSAGES];
    static MPI_Request sends[MESSAGES + 1];
    size_t heap_before = heap_in_use();
    MPI_Barrier(WORLD);
    if (world_rank != 0) {
        for (int i = 0; i < MESSAGES; i++) {
            numbers[i] = i;
            MPI_Isend(&numbers[i], 1, MPI_INT, 0, FLOOD_TAG, WORLD, &sends[i]);
        }
        cancel_a_send();
        MPI_Isend(NULL, 0, MPI_INT, 0, LAST_TAG, WORLD, &sends[MESSAGES]);
    }
    other_traffic_goes_on(quiet, window);
    if (world_rank != 0) {
        MPI_Waitall(MESSAGES + 1, sends, MPI_STATUSES_IGNORE);
        return;
    }
    if (how == RECEIVE) withstand(heap_before, quiet);
    for (int from = 1; from < world_size; from++) ask_for_last(how, from);
    receive_flood();
}

int main(void) {
    test_start();
    MPI_Comm quiet;
    MPI_Win window;
    int total = 0;
    MPI_Comm_dup(WORLD, &quiet);
    MPI_Win_create(&total, sizeof total, sizeof total, MPI_INFO_NULL, WORLD, &window);
    other_traffic_goes_on(quiet, window);
    blocking_sends(quiet);
    for (enum asking how = RECEIVE; how < WAYS; how++) nonblocking_sends(how, quiet, window);
    MPI_Win_free(&window);
    CHECK_EQ(total, world_rank == 0 ? (1 + WAYS) * world_size : 0);
    return test_finish();
}
