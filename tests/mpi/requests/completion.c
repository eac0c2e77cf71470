// The wait, test and get_status families, with null, inactive, pending and complete requests.
// @ranks 1
// @on shm
#include "../check.h"

#define SELF MPI_COMM_SELF

enum { NULL_ONE, INACTIVE, FIRST, SECOND, COUNT };
static MPI_Request requests[COUNT];
static MPI_Status statuses[COUNT];
static int flag, which, done, indices[COUNT];

static void post_receives(void) {
    for (int tag = FIRST; tag <= SECOND; tag++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, tag, SELF, &requests[tag]);
    memset(statuses, 1, sizeof statuses);
}

static void complete(int tag) { MPI_Ssend(NULL, 0, MPI_INT, 0, tag, SELF); }

static int is_empty(const MPI_Status *status) {
    int count, cancelled;
    MPI_Get_count(status, MPI_INT, &count);
    MPI_Test_cancelled(status, &cancelled);
    return status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG && !count &&
           !cancelled;
}

static void any(void) {
    post_receives();
    MPI_Testany(COUNT, requests, &which, &flag, statuses);
    CHECK(!flag && which == MPI_UNDEFINED);
    complete(SECOND);
    MPI_Waitany(COUNT, requests, &which, statuses);
    CHECK(which == SECOND && statuses[0].MPI_TAG == SECOND && requests[SECOND] == MPI_REQUEST_NULL);
    complete(FIRST);
    MPI_Testany(COUNT, requests, &which, &flag, statuses);
    CHECK(flag && which == FIRST);
    MPI_Waitany(COUNT, requests, &which, statuses);
    CHECK(which == MPI_UNDEFINED && is_empty(statuses));
}

static void some(void) {
    post_receives();
    MPI_Testsome(COUNT, requests, &done, indices, statuses);
    CHECK_EQ(done, 0);
    complete(SECOND);
    complete(FIRST);
    MPI_Waitsome(COUNT, requests, &done, indices, statuses);
    CHECK(done == 2 && indices[0] == FIRST && indices[1] == SECOND &&
          statuses[1].MPI_TAG == SECOND);
    CHECK_MSG(statuses[0].MPI_ERROR == 0x01010101, "a success wrote the error field");
    MPI_Waitsome(COUNT, requests, &done, indices, statuses);
    CHECK_EQ(done, MPI_UNDEFINED);
}

static void all(void) {
    post_receives();
    complete(FIRST);
    MPI_Testall(COUNT, requests, &flag, statuses);
    CHECK(!flag && requests[FIRST] != MPI_REQUEST_NULL);
    MPI_Request_get_status(requests[FIRST], &flag, statuses);
    CHECK(flag && statuses[0].MPI_TAG == FIRST);
#if MPI_VERSION >= 5
    MPI_Request_get_status_any(COUNT, requests, &which, &flag, statuses);
    CHECK(flag && which == FIRST);
    MPI_Request_get_status_some(COUNT, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == FIRST);
    MPI_Request_get_status_all(COUNT, requests, &flag, statuses);
    CHECK(!flag);
#endif
    complete(SECOND);
    MPI_Testall(COUNT, requests, &flag, statuses);
    CHECK(flag && is_empty(&statuses[NULL_ONE]) && is_empty(&statuses[INACTIVE]));
    CHECK(statuses[FIRST].MPI_TAG == FIRST && requests[FIRST] == MPI_REQUEST_NULL);
    // Programs that were written for MPICH read the error fields after any MPI_Waitall.
    post_receives();
    complete(FIRST);
    complete(SECOND);
    MPI_Waitall(COUNT, requests, statuses);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(statuses[i].MPI_ERROR, MPI_SUCCESS);
}

static void persistent_and_cancelled(void) {
    for (int round = 0; round < 2; round++) {
        MPI_Startall(1, &requests[INACTIVE]);
        round ? complete(INACTIVE) : (void)MPI_Cancel(&requests[INACTIVE]);
        MPI_Wait(&requests[INACTIVE], statuses);
        MPI_Test_cancelled(statuses, &flag);
        CHECK_EQ(flag, !round);
    }
    MPI_Request_free(&requests[INACTIVE]);
    CHECK(requests[INACTIVE] == MPI_REQUEST_NULL);
}

static void counts_in_a_status(void) {
    MPI_Count large;
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, SELF, statuses);
    CHECK(statuses[0].MPI_SOURCE == MPI_PROC_NULL && statuses[0].MPI_TAG == MPI_ANY_TAG);
    MPI_Status_set_elements_x(statuses, MPI_SHORT, 10000000001);
    MPI_Get_count_c(statuses, MPI_SHORT, &large);
    CHECK_EQ(large, 10000000001);
    MPI_Get_count(statuses, MPI_SHORT, &done);
    CHECK_EQ(done, MPI_UNDEFINED);
    MPI_Get_count_c(statuses, MPI_INT, &large);
    CHECK_EQ(large, MPI_UNDEFINED);
}

int main(void) {
    test_start();
    requests[NULL_ONE] = MPI_REQUEST_NULL;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, INACTIVE, SELF, &requests[INACTIVE]);
    any();
    some();
    all();
    persistent_and_cancelled();
    counts_in_a_status();
    return test_finish();
}
