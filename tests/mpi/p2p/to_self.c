// A rank's messages to itself, of every protocol, in MPI_COMM_WORLD and MPI_COMM_SELF.
// @ranks 1 2
// @on shm tcp rxe siw
// @long siw gpu-tcp gpu-connected
#include "p2p.h"

static void send_to_self(int bytes, MPI_Comm comm) {
    int me, done = 1;
    MPI_Comm_rank(comm, &me);
    char *sent = allocate(bytes), *received = allocate(bytes);
    MPI_Request request;
    MPI_Status status;

    fill_pattern(sent, bytes, 1);
    MPI_Irecv(received, bytes, MPI_BYTE, me, 1, comm, &request);
    MPI_Ssend(sent, bytes, MPI_BYTE, me, 1, comm);
    MPI_Wait(&request, &status);
    CHECK_STATUS(status, me, 1, bytes);
    CHECK_PATTERN(received, bytes, 1);

    fill_pattern(sent, bytes, 2);
    MPI_Isend(sent, bytes, MPI_BYTE, me, 2, comm, &request);
    MPI_Recv(received, bytes, MPI_BYTE, me, MPI_ANY_TAG, comm, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_STATUS(status, me, 2, bytes);
    CHECK_PATTERN(received, bytes, 2);

    fill_pattern(sent, bytes, 3);
    MPI_Issend(sent, bytes, MPI_BYTE, me, 3, comm, &request);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Recv(received, bytes, MPI_BYTE, MPI_ANY_SOURCE, 3, comm, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_STATUS(status, me, 3, bytes);
    CHECK_PATTERN(received, bytes, 3);

    MPI_Sendrecv_replace(received, bytes, MPI_BYTE, me, 4, me, 4, comm, &status);
    CHECK_STATUS(status, me, 4, bytes);
    CHECK_PATTERN(received, bytes, 3);

    free(sent);
    free(received);
}

int main(void) {
    test_start();
    for (int protocol = 0; protocol < PROTOCOLS; protocol++) {
        send_to_self(PROTOCOL_SIZES[protocol], WORLD);
        send_to_self(PROTOCOL_SIZES[protocol], MPI_COMM_SELF);
    }
    send_to_self(in_lab() ? 16 * MIB : 64 * MIB, WORLD);
    MPI_Barrier(WORLD);
    return test_finish();
}
