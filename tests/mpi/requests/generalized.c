// A generalized request calls back at the right moments, and passes on what the callbacks say.
// @ranks 1
// @on shm
#include <pthread.h>

#include "../check.h"

struct operation {
    MPI_Request request;
    int queries, frees, cancels, result;
};

static int query(void *state, MPI_Status *status) {
    struct operation *operation = state;
    operation->queries++;
    status->MPI_SOURCE = MPI_UNDEFINED;
    status->MPI_TAG = 4;
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, operation->cancels);
    return operation->result;
}

static int release(void *state) {
    ((struct operation *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    ((struct operation *)state)->cancels += !complete;
    return MPI_SUCCESS;
}

static MPI_Request start(struct operation *operation) {
    MPI_Grequest_start(query, release, cancel, operation, &operation->request);
    return operation->request;
}

static void *finish(void *operation) {
    MPI_Grequest_complete(((struct operation *)operation)->request);
    return NULL;
}

int main(void) {
    int flag, count;
    MPI_Status status;
    pthread_t worker;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &flag);
    test_start();
    return_errors();

    struct operation threaded = {0}, freed = {0}, failed = {.result = MPI_ERR_IO};
    MPI_Request request = start(&threaded);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag && threaded.queries == 0);
    MPI_Cancel(&request);
    pthread_create(&worker, NULL, finish, &threaded);
    MPI_Wait(&request, &status);
    pthread_join(worker, NULL);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &flag);
    CHECK(status.MPI_SOURCE == MPI_UNDEFINED && status.MPI_TAG == 4 && count == 3 && flag);
    CHECK(threaded.queries == 1 && threaded.frees == 1 && request == MPI_REQUEST_NULL);

    request = start(&freed);
    MPI_Request_free(&request);
    CHECK_EQ(freed.frees, 0);
    finish(&freed);
    CHECK(freed.frees == 1 && freed.queries == 0);

    request = start(&failed);
    finish(&failed);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_EQ(failed.frees, 1);
    return test_finish();
}
