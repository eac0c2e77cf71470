// A probe describes the message that a receive would get, and leaves it there. A matched probe
// takes it out of everyone else's reach.
// @ranks 2
// @on shm tcp rxe siw
// @long siw
#include "p2p.h"

static void nothing_matches(int source, int tag) {
    int found = 1;
    MPI_Iprobe(source, tag, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void probe_then_receive(int bytes) {
    MPI_Status status;
    // Polling alone has to make the message arrive.
    for (int found = 0; !found;) MPI_Iprobe(0, 2, WORLD, &found, &status);
    CHECK_STATUS(status, 0, 2, bytes + 1);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK_STATUS(status, 0, 1, bytes);
    nothing_matches(0, 3);
    nothing_matches(1, MPI_ANY_TAG);

    receive_pattern(bytes, 0, 1, 1);
    MPI_Probe(0, MPI_ANY_TAG, WORLD, &status);
    CHECK_STATUS(status, 0, 2, bytes + 1);
    receive_pattern(bytes + 1, 0, 2, 2);
}

static void claim_then_receive(int bytes) {
    MPI_Message first, second;
    MPI_Status status;
    MPI_Request request;
    char *buffer = allocate(bytes + 1);
    MPI_Mprobe(0, MPI_ANY_TAG, WORLD, &first, &status);
    CHECK_STATUS(status, 0, 1, bytes);
    for (int found = 0; !found;)
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &second, &status);
    CHECK_STATUS(status, 0, 2, bytes + 1);
    nothing_matches(MPI_ANY_SOURCE, MPI_ANY_TAG);

    MPI_Mrecv(buffer, bytes + 1, MPI_BYTE, &second, &status);
    CHECK_STATUS(status, 0, 2, bytes + 1);
    CHECK_PATTERN(buffer, bytes + 1, 2);
    MPI_Imrecv(buffer, bytes + 1, MPI_BYTE, &first, &request);
    MPI_Wait(&request, &status);
    CHECK_STATUS(status, 0, 1, bytes);
    CHECK_PATTERN(buffer, bytes, 1);
    CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
    free(buffer);
}

static void with_two_messages(int bytes, void receive(int)) {
    if (world_rank == 0) {
        struct outbox outbox = outbox_for(2);
        post_pattern(&outbox, bytes, 1, 1, 1);
        post_pattern(&outbox, bytes + 1, 1, 2, 2);
        finish_sends(&outbox);
        await_signal_from(1);
    } else {
        receive(bytes);
        nothing_matches(MPI_ANY_SOURCE, MPI_ANY_TAG);
        signal_to(0);
    }
}

int main(void) {
    test_start();
    for (int protocol = 0; protocol < PROTOCOLS; protocol++) {
        with_two_messages(PROTOCOL_SIZES[protocol], probe_then_receive);
        with_two_messages(PROTOCOL_SIZES[protocol], claim_then_receive);
    }
    MPI_Status status;
    MPI_Probe(MPI_PROC_NULL, 5, WORLD, &status);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    return test_finish();
}
