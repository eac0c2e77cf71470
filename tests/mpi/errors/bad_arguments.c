// A bad argument gives the standard's class, and a string that names the function, the argument and
// its value. Null, stale and garbage handles are bad arguments like any other.
// @ranks 2
// @on shm
#include "errors.h"

static int data[4];

static void message_arguments(void) {
    MPI_Request request;
    CHECK_SAYS(MPI_Send(data, -7, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "MPI_Send: count is -7");
    CHECK_SAYS(MPI_Send_c(data, -5000000000, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT,
               "MPI_Send_c: count is -5000000000");
    CHECK_ERROR(MPI_Send_c(data, INT64_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_SAYS(MPI_Send(data, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK, "dest is 2");
    CHECK_ERROR(MPI_Ssend(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_SAYS(MPI_Irecv(data, 1, MPI_INT, -9, 0, WORLD, &request), MPI_ERR_RANK, "source is -9");
    CHECK_SAYS(MPI_Probe(0, -9, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, "tag is -9");
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_SAYS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "buf is a null pointer");
    CHECK_SAYS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_SAYS(MPI_Isend(data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request is a null");
    CHECK_SAYS(MPI_Waitall(-1, &request, NULL), MPI_ERR_COUNT, "count is -1");
    CHECK_EQ(MPI_Waitall(0, NULL, NULL), MPI_SUCCESS);
}

static void null_and_stale_handles(void) {
    CHECK_SAYS(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    CHECK_SAYS(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "DATATYPE_NULL");

    MPI_Datatype type, other;
    MPI_Type_contiguous(2, MPI_INT, &type);
    CHECK_SAYS(MPI_Send(data, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, "not been committed");
    MPI_Datatype stale = type;
    MPI_Type_free(&type);
    for (int reuse = 0; reuse < 500; reuse++) {
        MPI_Type_contiguous(2, MPI_INT, &other);
        MPI_Type_commit(&other);
        CHECK_SAYS(MPI_Send(data, 1, stale, 0, 0, WORLD), MPI_ERR_TYPE, "has been freed");
        MPI_Type_free(&other);
    }

    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    CHECK_SAYS(MPI_Cancel(requests), MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL");
    MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);
    requests[1] = requests[0];
    MPI_Status statuses[2];
    CHECK_SAYS(MPI_Waitall(2, requests, statuses), MPI_ERR_REQUEST, "array_of_requests[1] is 0x");
    CHECK_ERROR(MPI_Request_free(&requests[1]), MPI_ERR_REQUEST);

    MPI_Message message = MPI_MESSAGE_NULL;
    CHECK_ERROR(MPI_Mrecv(data, 1, MPI_INT, &message, statuses), MPI_ERR_REQUEST);
}

static void garbage_handles(void) {
    int size, flag;
    for (size_t i = 0; i < 3000; i++) {
        // Whole words, small numbers, and the shape of a handle made at run time.
        uint64_t bits = pattern_word(i, 7) | 0x10000;
        intptr_t word = i % 3 == 0   ? (intptr_t)bits
                        : i % 3 == 1 ? (intptr_t)i % 32
                                     : (int32_t)(bits | 0xc0000000);
        MPI_Request request = (MPI_Request)word;
        CHECK_ERROR(MPI_Comm_size((MPI_Comm)word, &size), MPI_ERR_COMM);
        CHECK_ERROR(MPI_Send(data, 1, (MPI_Datatype)word, 0, 0, WORLD), MPI_ERR_TYPE);
        CHECK_ERROR(MPI_Test(&request, &flag, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
        CHECK(MPI_Comm_set_errhandler(WORLD, (MPI_Errhandler)word) != MPI_SUCCESS);
    }
    CHECK_ERROR(MPI_Comm_size((MPI_Comm)MPI_INT, &size), MPI_ERR_COMM);
}

int main(void) {
    test_start();
    return_errors();
    message_arguments();
    null_and_stale_handles();
    garbage_handles();
    return test_finish();
}
