// Partitions go in any order, each can be used as soon as it arrives, and the two ends may divide
// the buffer differently.
// @ranks 2
// @on shm tcp
#include "../check.h"

enum { BYTES = 240000, SENT = 6, RECEIVED = 4 };

static void empty_partitions_arrive_only_when_ready(void) {
    MPI_Request both[2];
    MPI_Psend_init(NULL, 4, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &both[0]);
    MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    int arrived = 0;
    MPI_Pready_range(0, 2, both[0]);
    while (!arrived) CHECK_EQ(MPI_Parrived(both[1], 0, &arrived), MPI_SUCCESS);
    MPI_Parrived(both[1], 1, &arrived);
    CHECK(!arrived);
    MPI_Pready(3, both[0]);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(MPI_Wait(&both[i], MPI_STATUS_IGNORE), MPI_SUCCESS);
        MPI_Request_free(&both[i]);
    }
}

int main(void) {
    test_start();
    return_errors();
    char *buffer = allocate(BYTES);
    MPI_Request request;
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK_ERROR(
        MPI_Precv_init(buffer, 1, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, world, MPI_INFO_NULL, &request),
        MPI_ERR_RANK);
    CHECK_ERROR(MPI_Psend_init(buffer, 1, -1, MPI_BYTE, 0, 0, world, MPI_INFO_NULL, &request),
                MPI_ERR_COUNT);
    if (world_rank == 0)
        MPI_Psend_init(buffer, SENT, BYTES / SENT, MPI_BYTE, 1, 5, world, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(buffer, RECEIVED, BYTES / RECEIVED, MPI_BYTE, 0, 5, world, MPI_INFO_NULL,
                       &request);

    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        if (world_rank == 0) {
            fill_pattern(buffer, BYTES, round);
            MPI_Pready_range(0, 1, request);
            CHECK_ERROR(MPI_Pready(SENT, request), MPI_ERR_ARG);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, world, MPI_STATUS_IGNORE);
            MPI_Pready_list(3, (int[]){5, 2, 4}, request);
            MPI_Pready(3, request);
        } else {
            int arrived = 0;
            while (!arrived) CHECK_EQ(MPI_Parrived(request, 0, &arrived), MPI_SUCCESS);
            CHECK_PATTERN(buffer, BYTES / RECEIVED, round);
            MPI_Parrived(request, 1, &arrived);
            CHECK(!arrived);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, world);
        }
        CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_PATTERN(buffer, BYTES, round);
    }
    MPI_Request_free(&request);
    free(buffer);
    empty_partitions_arrive_only_when_ready();
    return test_finish();
}
