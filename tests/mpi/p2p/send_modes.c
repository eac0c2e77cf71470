// The four send modes deliver, blocking or not, and each completes when the standard says.
// @ranks 2
// @on shm two-copy tcp rxe siw
#include "p2p.h"

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int nonblocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static blocking_send *const BLOCKING[] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
static nonblocking_send *const NONBLOCKING[] = {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend};

static void attach_room_for(int messages, int bytes) {
    int room = messages * (bytes + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(allocate(room), room);
}

static void detach(void) {
    void *memory;
    int room;
    MPI_Buffer_detach(&memory, &room);
    // Detaching waits for the messages, so this cannot corrupt them.
    memset(memory, 0, room);
    free(memory);
}

static void delivers(int mode, int blocks, int bytes) {
    uint64_t seed = 2 * mode + blocks;
    char *buffer = allocate(bytes);
    if (world_rank == 1) {
        receive_when(EXPECTED, buffer, bytes, MPI_BYTE, 0, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, bytes, seed);
    } else {
        MPI_Request request = MPI_REQUEST_NULL;
        fill_pattern(buffer, bytes, seed);
        attach_room_for(1, bytes);
        await_signal_from(1);
        if (blocks) BLOCKING[mode](buffer, bytes, MPI_BYTE, 1, 0, WORLD);
        else NONBLOCKING[mode](buffer, bytes, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        memset(buffer, 0, bytes);
        detach();
    }
    free(buffer);
}

static void synchronous_waits_for_the_receive(int bytes) {
    if (world_rank == 1) {
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        signal_to(0);
        await_signal_from(0);
        receive_pattern(bytes, 0, 0, 9);
        return;
    }
    MPI_Request request;
    int done = 1;
    char *buffer = new_pattern(bytes, 9);
    MPI_Issend(buffer, bytes, MPI_BYTE, 1, 0, WORLD, &request);
    await_signal_from(1);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    signal_to(1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(buffer);
}

static void buffered_does_not_wait_for_the_receive(int bytes) {
    enum { MESSAGES = 3 };
    if (world_rank == 1) {
        await_signal_from(0);
        for (int i = MESSAGES - 1; i >= 0; i--) receive_pattern(bytes, 0, i, i);
        return;
    }
    char *buffer = allocate(bytes);
    attach_room_for(MESSAGES, bytes);
    for (int i = 0; i < MESSAGES; i++) {
        fill_pattern(buffer, bytes, i);
        MPI_Bsend(buffer, bytes, MPI_BYTE, 1, i, WORLD);
    }
    signal_to(1);
    detach();
    free(buffer);
}

static void both_ends_swap_in_place(int bytes) {
    int peer = 1 - world_rank;
    MPI_Status status;
    char *buffer = new_pattern(bytes, world_rank);
    MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, peer, world_rank, peer, peer, WORLD, &status);
    CHECK_STATUS(status, peer, peer, bytes);
    CHECK_PATTERN(buffer, bytes, peer);
    free(buffer);
}

int main(void) {
    test_start();
    for (int protocol = 0; protocol < PROTOCOLS; protocol++) {
        int bytes = PROTOCOL_SIZES[protocol];
        for (int mode = 0; mode < LENGTH(BLOCKING); mode++) {
            delivers(mode, 1, bytes);
            delivers(mode, 0, bytes);
        }
        synchronous_waits_for_the_receive(bytes);
        buffered_does_not_wait_for_the_receive(bytes);
        both_ends_swap_in_place(bytes);
    }
    return test_finish();
}
