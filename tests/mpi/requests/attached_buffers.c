// A buffered send uses its communicator's buffer, else its session's, else the process's.
// @ranks 1
// @on shm
// @abi standard
#include "../check.h"

enum { BYTES = 100000 };
static char message[BYTES], room[BYTES + MPI_BSEND_OVERHEAD];

static int bsend(MPI_Comm comm) {
    fill_pattern(message, BYTES, 3);
    int code = MPI_Bsend(message, BYTES, MPI_BYTE, 0, 0, comm);
    memset(message, 0, BYTES);
    return code;
}

static void receive(MPI_Comm comm) {
    MPI_Recv(message, BYTES, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK_PATTERN(message, BYTES, 3);
}

int main(void) {
    test_start();
    return_errors();
    void *address;
    int size;
    MPI_Request flushed;
    CHECK_ERROR(bsend(MPI_COMM_SELF), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Buffer_attach(room, -1), MPI_ERR_ARG);

    MPI_Comm_attach_buffer(MPI_COMM_SELF, room, sizeof room);
    CHECK_ERROR(bsend(MPI_COMM_WORLD), MPI_ERR_BUFFER);
    CHECK_EQ(bsend(MPI_COMM_SELF), MPI_SUCCESS);
    MPI_Comm_iflush_buffer(MPI_COMM_SELF, &flushed);
    receive(MPI_COMM_SELF);
    MPI_Wait(&flushed, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer(MPI_COMM_SELF, &address, &size);
    CHECK(address == room && size == sizeof room);

    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "alone", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    CHECK_ERROR(bsend(MPI_COMM_SELF), MPI_ERR_BUFFER);
    for (int i = 0; i < 3; i++) CHECK_EQ(bsend(comm), MPI_SUCCESS);
    for (int i = 0; i < 3; i++) receive(comm);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer(session, &address, &size);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return test_finish();
}
