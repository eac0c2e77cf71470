// A death interrupts a receive from any source, which stays posted and can wait again once the
// death is acknowledged.
// @ranks 4
// @timeout 15
// @deaths 2
// @on shm mixed
// @abi standard
#include "deaths.h"

#define WORLD MPI_COMM_WORLD
#define IS_PENDING(call) CHECK_ERROR(call, MPIX_ERR_PROC_FAILED_PENDING)

static void every_call_reports(MPI_Request request) {
    MPI_Request pair[2] = {MPI_REQUEST_NULL, request};
    MPI_Status statuses[2];
    int flag = 1, index = -1, count = -1, indices[2];
    IS_PENDING(MPI_Wait(&pair[1], statuses));
    IS_PENDING(MPI_Test(&pair[1], &flag, statuses));
    CHECK(!flag);
    IS_PENDING(MPI_Request_get_status(pair[1], &flag, statuses));
    CHECK(!flag);
    IS_PENDING(MPI_Waitany(2, pair, &index, statuses));
    CHECK_EQ(index, 1);
    index = -1, flag = 1;
    IS_PENDING(MPI_Testany(2, pair, &index, &flag, statuses));
    CHECK(index == 1 && !flag);
    for (int call = 0; call < 4; call++) {
        statuses[0].MPI_ERROR = statuses[1].MPI_ERROR = -1, count = -1, flag = 1;
        int code = call == 0   ? MPI_Waitall(2, pair, statuses)
                   : call == 1 ? MPI_Testall(2, pair, &flag, statuses)
                   : call == 2 ? MPI_Waitsome(2, pair, &count, indices, statuses)
                               : MPI_Testsome(2, pair, &count, indices, statuses);
        CHECK_EQ(code, MPI_ERR_IN_STATUS);
        CHECK(call != 1 || !flag);
        CHECK(call < 2 ? statuses[0].MPI_ERROR == MPI_SUCCESS : count == 1 && indices[0] == 1);
        IS_PENDING(statuses[call < 2].MPI_ERROR);
    }
    CHECK(pair[1] == request);
}

static void check_group(MPI_Group group, int size, const int *expected) {
    MPI_Group world;
    int found, ranks[2];
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &found);
    CHECK_EQ(found, size);
    MPI_Group_translate_ranks(group, size, (int[]){0, 1}, world, ranks);
    for (int i = 0; i < size; i++) CHECK_EQ(ranks[i], expected[i]);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void check_failed(int failed, int acknowledged) {
    static const int IN_ORDER[] = {3, 0};
    MPI_Group group;
    int count;
    MPIX_Comm_get_failed(WORLD, &group);
    check_group(group, failed, IN_ORDER);
    MPIX_Comm_failure_get_acked(WORLD, &group);
    check_group(group, acknowledged, IN_ORDER);
    MPIX_Comm_ack_failed(WORLD, 0, &count);
    CHECK_EQ(count, acknowledged);
}

int main(void) {
    MPI_Comm comm;
    MPI_Request request, persistent, cancelled, exchange;
    MPI_Status status;
    int value = -1, other = -1, flag, count;
    mortal_start();
    MPI_Comm_dup(WORLD, &comm);
    check_failed(0, 0);
    CHECK_ERROR(MPIX_Comm_ack_failed(WORLD, -1, &count), MPI_ERR_ARG);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &request);
    MPI_Recv_init(&other, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &persistent);
    MPI_Start(&persistent);

    die_after(3, 20);
    if (world_rank == 1) IS_PENDING(MPI_Wait(&request, &status));
    if (world_rank == 2) IS_PENDING(MPI_Waitany(1, &request, &count, &status));
    // A blocking call has no request to keep.
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &status),
                MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, &status), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &flag, &status), MPIX_ERR_PROC_FAILED);
    every_call_reports(request);
    every_call_reports(persistent);
    check_failed(1, 0);

    MPIX_Comm_failure_ack(WORLD);
    check_failed(1, 1);
    CHECK_EQ(MPI_Test(&request, &flag, &status), MPI_SUCCESS);
    CHECK(!flag);
    // Each communicator has its own acknowledgements.
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, &cancelled);
    every_call_reports(cancelled);
    MPI_Isendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm,
                  &exchange);
    CHECK_ERROR(MPI_Wait(&exchange, &status), MPIX_ERR_PROC_FAILED);
    MPI_Cancel(&cancelled);
    CHECK_EQ(MPI_Wait(&cancelled, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);

    bury(0);
    every_call_reports(request);
    check_failed(2, 1);
    MPIX_Comm_ack_failed(WORLD, 1, &count);
    IS_PENDING(MPI_Test(&request, &flag, &status));
    MPIX_Comm_ack_failed(WORLD, 99, &count);
    check_failed(2, 2);

    int peer = 3 - world_rank;
    MPI_Sendrecv(NULL, 0, MPI_INT, peer, 4, NULL, 0, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &status);
    MPI_Send(&world_rank, 1, MPI_INT, peer, 1, WORLD);
    MPI_Send(&world_rank, 1, MPI_INT, peer, 2, WORLD);
    CHECK_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
    CHECK_EQ(MPI_Wait(&persistent, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(value == peer && other == peer && status.MPI_SOURCE == peer);
    MPI_Request_free(&persistent);
    MPI_Comm_free(&comm);
    return survivor_finish();
}
