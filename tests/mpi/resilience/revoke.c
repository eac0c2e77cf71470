// Revoking, agreeing and shrinking need neither a death nor the mode that survives one.
// @ranks 1 5
// @timeout 15
// @abi standard
#include "deaths.h"

#define IS_REVOKED(call) CHECK_ERROR(call, MPIX_ERR_REVOKED)

static void agrees(MPI_Comm comm) {
    MPI_Request request;
    int flag = ~(1 << world_rank), later = ~(2 << world_rank), all = (1 << world_size) - 1;
    CHECK_EQ(MPIX_Comm_iagree(comm, &later, &request), MPI_SUCCESS);
    CHECK_EQ(MPIX_Comm_agree(comm, &flag), MPI_SUCCESS);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(flag == ~all && later == ~(all << 1));
}

int main(void) {
    MPI_Comm comm, child, shrunk;
    MPI_Request requests[4];
    int flag, *is_tolerant, result;
    char text[MPI_MAX_ERROR_STRING], *data = allocate(4 * MIB);
    mortal_start();
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_tolerant, &flag);
    CHECK(flag && !*is_tolerant);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_dup(comm, &child);
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK(!flag);
    agrees(comm);

    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Issend(data, 4 * MIB, MPI_BYTE, (world_rank + 1) % world_size, 1, comm, &requests[1]);
    MPI_Psend_init(data, 2, 1, MPI_BYTE, world_rank, 2, comm, MPI_INFO_NULL, &requests[2]);
    MPI_Precv_init(text, 2, 1, MPI_BYTE, world_rank, 2, comm, MPI_INFO_NULL, &requests[3]);
    MPI_Startall(2, &requests[2]);
    MPI_Barrier(child);
    if (world_rank == 0) MPIX_Comm_revoke(comm);
    else if (world_rank == 1) IS_REVOKED(MPI_Barrier(comm));
    else if (world_rank == 2)
        IS_REVOKED(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE));
    else if (world_rank == 3) IS_REVOKED(MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE));
    do MPIX_Comm_is_revoked(comm, &flag);
    while (!flag);
    IS_REVOKED(MPI_Parrived(requests[3], 0, &flag));
    MPI_Pready_range(0, 1, requests[2]);
    for (int i = 0; i < 4; i++) IS_REVOKED(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    for (int i = 2; i < 4; i++) CHECK_EQ(MPI_Request_free(&requests[i]), MPI_SUCCESS);
    IS_REVOKED(MPI_Barrier(comm));
    IS_REVOKED(MPI_Send(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm));
    IS_REVOKED(MPI_Recv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE));
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    IS_REVOKED(MPI_Bsend(data, 8, MPI_BYTE, 0, 0, comm));
    // Programs compare these codes with their classes.
    CHECK_EQ(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm), MPIX_ERR_REVOKED);
    MPI_Error_string(MPIX_ERR_REVOKED, text, &result);
    CHECK_MSG(strstr(text, "REVOKED") && strstr(text, "MPI_Send"), "the text is %s", text);
    CHECK_EQ(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    CHECK_EQ(MPI_Barrier(child), MPI_SUCCESS);

    agrees(comm);
    CHECK_EQ(MPIX_Comm_ishrink(comm, &shrunk, requests), MPI_SUCCESS);
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, comm, &requests[1]);
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
    // A request's error still goes to the handler that its communicator had.
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    IS_REVOKED(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    return_errors();
    CHECK_EQ(MPI_Wait(requests, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Comm_compare(shrunk, child, &result);
    CHECK_EQ(result, MPI_CONGRUENT);
    CHECK_EQ(MPI_Barrier(shrunk), MPI_SUCCESS);
    // It has its parent's error handler.
    CHECK_ERROR(MPI_Bcast(NULL, 0, MPI_BYTE, world_size, shrunk), MPI_ERR_ROOT);
    MPI_Comm_free(&shrunk);
    MPI_Comm_free(&child);
    free(data);
    return test_finish();
}
