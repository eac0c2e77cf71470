// MPICH's generalized requests, which only their poll and wait functions complete.
#include "../../mpi/check.h"

typedef struct {
    MPI_Request request;
    // The polls that it takes. With none, the wait function alone completes it.
    int needs, polls, waits, frees, code;
    // Sent to the next rank as the request completes.
    const int *message;
} Work;

static int query(void *state, MPI_Status *status) {
    status->MPI_TAG = 42;
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int release(void *state) {
    ((Work *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int is_complete) { return MPI_SUCCESS; }

static int complete(Work *work) {
    if (work->message)
        MPI_Send(work->message, 1, MPI_INT, (world_rank + 1) % world_size, 0, MPI_COMM_WORLD);
    return MPI_Grequest_complete(work->request);
}

static int poll_work(void *state, MPI_Status *status) {
    Work *work = state;
    return ++work->polls == work->needs ? complete(work) : work->code;
}

static int wait_work(int count, void **states, double timeout, MPI_Status *status) {
    CHECK_EQ(count, 1);
    Work *work = states[0];
    work->waits++;
    return complete(work);
}

enum { TEST, TESTANY, TESTSOME, TESTALL, GET_STATUS, WAIT, WAITANY, WAITSOME, WAITALL, CALLS };

static int has_ended(int call, MPI_Request *request, MPI_Status *status) {
    int flag = 1, index;
    switch (call) {
    case TEST:
        MPI_Test(request, &flag, status);
        break;
    case TESTANY:
        MPI_Testany(1, request, &index, &flag, status);
        break;
    case TESTSOME:
        MPI_Testsome(1, request, &flag, &index, status);
        break;
    case TESTALL:
        MPI_Testall(1, request, &flag, status);
        break;
    case GET_STATUS:
        MPI_Request_get_status(*request, &flag, status);
        if (flag) MPI_Request_free(request);
        break;
    case WAIT:
        MPI_Wait(request, status);
        break;
    case WAITANY:
        MPI_Waitany(1, request, &index, status);
        break;
    case WAITSOME:
        MPI_Waitsome(1, request, &flag, &index, status);
        break;
    default:
        MPI_Waitall(1, request, status);
    }
    return flag;
}

// A wait that slept between polls would not get through these in time.
static void every_call_polls(void) {
    for (int call = 0; call < CALLS; call++) {
        Work work = {.needs = 3000};
        MPI_Request request;
        MPI_Status status;
        MPIX_Grequest_start(query, release, cancel, poll_work, NULL, &work, &request);
        work.request = request;
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQ(work.polls, 0);
        while (!has_ended(call, &request, &status)) {
        }
        CHECK_MSG(work.polls == work.needs && work.frees == 1, "call %d: %d polls and %d frees",
                  call, work.polls, work.frees);
        CHECK(request == MPI_REQUEST_NULL && status.MPI_TAG == 42);
    }
}

// The receive comes first in the array, and ends only after the previous rank's wait function.
static void waitall_uses_the_wait_function(void) {
    MPIX_Grequest_class class;
    MPI_Request requests[3];
    Work works[2] = {{.needs = 0}, {.message = &world_rank}};
    int got = -1;
    MPIX_Grequest_class_create(query, release, cancel, poll_work, wait_work, &class);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
    for (int i = 0; i < 2; i++) {
        MPIX_Grequest_class_allocate(class, &works[i], &requests[i + 1]);
        works[i].request = requests[i + 1];
    }
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK_EQ(got, (world_rank + world_size - 1) % world_size);
    for (int i = 0; i < 2; i++) CHECK(works[i].waits == 1 && works[i].frees == 1);
}

static void errors_reach_the_caller(void) {
    Work work = {.needs = 2, .code = MPI_ERR_IO};
    MPI_Request request;
    MPIX_Grequest_start(query, release, cancel, poll_work, wait_work, &work, &request);
    work.request = request;
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(work.waits == 0 && work.frees == 1);
}

int main(void) {
    test_start();
    return_errors();
    every_call_polls();
    waitall_uses_the_wait_function();
    errors_reach_the_caller();
    return test_finish();
}
