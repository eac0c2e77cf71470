// Each error goes to the handler of the right object, and a handler lives while anything has it.
// @ranks 1
// @on shm
#include "errors.h"

static int calls, last_code;
static MPI_Comm last_comm;

static void note(MPI_Comm *comm, int *code, ...) {
    calls++;
    last_comm = *comm;
    last_code = *code;
}

static void forgive(MPI_Comm *comm, int *code, ...) {
    (void)comm;
    *code = MPI_SUCCESS;
}

#define CHECK_GOES_TO(call, comm, class)                                                           \
    do {                                                                                           \
        calls = 0;                                                                                 \
        int returned = (call);                                                                     \
        CHECK_EQ(calls, 1);                                                                        \
        CHECK(last_comm == (comm));                                                                \
        CHECK_EQ(last_code, returned);                                                             \
        CHECK_ERROR(returned, class);                                                              \
    } while (0)

static MPI_Request truncated_receive(MPI_Comm comm) {
    static int sent[2], room;
    MPI_Request request;
    MPI_Irecv(&room, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Send(sent, 2, MPI_INT, 0, 0, comm);
    return request;
}

static void a_request_blames_its_communicator(MPI_Comm comm) {
    MPI_Request requests[3] = {truncated_receive(comm)};
    MPI_Status statuses[3];
    CHECK_GOES_TO(MPI_Wait(requests, statuses), comm, MPI_ERR_TRUNCATE);
    CHECK(requests[0] == MPI_REQUEST_NULL);

    requests[1] = truncated_receive(comm);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    memset(statuses, 1, sizeof statuses);
    CHECK_GOES_TO(MPI_Waitall(3, requests, statuses), comm, MPI_ERR_IN_STATUS);
    CHECK_EQ(last_code, MPI_ERR_IN_STATUS);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_SAYS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE, "MPI_Waitall");
    CHECK_EQ(statuses[2].MPI_ERROR, MPI_SUCCESS);

    int done, indices[3];
    requests[2] = truncated_receive(comm);
    CHECK_GOES_TO(MPI_Waitsome(3, requests, &done, indices, statuses), comm, MPI_ERR_IN_STATUS);
    CHECK(done == 1 && indices[0] == 2);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE);
}

int main(void) {
    test_start();
    int size;
    MPI_Errhandler handler, found;
    MPI_Comm_get_errhandler(WORLD, &found);
    CHECK(found == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&found);
    CHECK(found == MPI_ERRHANDLER_NULL);

    MPI_Comm_create_errhandler(note, &handler);
    MPI_Errhandler made = handler;
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    CHECK_GOES_TO(MPI_Comm_size(WORLD, NULL), WORLD, MPI_ERR_ARG);
    CHECK_GOES_TO(MPI_Comm_size(MPI_COMM_NULL, &size), WORLD, MPI_ERR_COMM);

    MPI_Comm_get_errhandler(WORLD, &found);
    CHECK(found == made);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, found);
    MPI_Errhandler_free(&found);
    CHECK_GOES_TO(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_COMM_SELF, MPI_ERR_COMM);
    CHECK_GOES_TO(MPI_Error_class(-1, &size), MPI_COMM_SELF, MPI_ERR_ARG);

    MPI_Comm copy, world = WORLD;
    CHECK_GOES_TO(MPI_Comm_free(&world), WORLD, MPI_ERR_COMM);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK_GOES_TO(MPI_Comm_size(copy, NULL), copy, MPI_ERR_ARG);
    a_request_blames_its_communicator(copy);
    CHECK_EQ(MPI_Comm_call_errhandler(copy, MPI_ERR_IO), MPI_SUCCESS);
    CHECK_EQ(last_code, MPI_ERR_IO);

    MPI_Win_create_errhandler((MPI_Win_errhandler_function *)note, &handler);
    CHECK_GOES_TO(MPI_Comm_set_errhandler(copy, handler), copy, MPI_ERR_ARG);
    MPI_Errhandler_free(&handler);

    MPI_Comm_create_errhandler(forgive, &handler);
    MPI_Comm_set_errhandler(copy, handler);
    MPI_Errhandler_free(&handler);
    CHECK_EQ(MPI_Comm_size(copy, NULL), MPI_SUCCESS);

    MPI_Comm_free(&copy);
    return_errors();
    CHECK_MSG(MPI_Errhandler_free(&made) != MPI_SUCCESS, "the handler outlived its last user");
    return test_finish();
}
