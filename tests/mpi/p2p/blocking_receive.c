// A short blocking receive, which is not posted at first, keeps its place in the order of matching.
// @ranks 2
#include "../check.h"

enum { ROUNDS = 300, LONG_COUNT = 50000 };

static void send_int(int value, int tag) { MPI_Send(&value, 1, MPI_INT, 1, tag, MPI_COMM_WORLD); }

static int receive_int(int tag) {
    int value = -1;
    MPI_Status status;
    MPI_Recv(&value, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &status);
    CHECK(status.MPI_SOURCE == 0 && (tag == MPI_ANY_TAG || status.MPI_TAG == tag));
    return value;
}

// The receiver speaks first, so that it is already waiting when the messages come.
static void line_up(void) {
    if (world_rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 99, MPI_COMM_WORLD);
    else MPI_Recv(NULL, 0, MPI_INT, 1, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void posted_receives_go_first(int posted) {
    int values[16];
    MPI_Request requests[16];
    for (int i = 0; i < posted && world_rank == 1; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                  &requests[i]);
    line_up();
    if (world_rank == 0) {
        for (int i = 0; i <= posted; i++) send_int(i, 0);
        return;
    }
    CHECK(receive_int(0) == posted);
    for (int i = 0; i < posted; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK(values[i] == i);
    }
}

static void a_synchronous_send_is_not_overtaken(void) {
    line_up();
    if (world_rank == 1) {
        CHECK(receive_int(MPI_ANY_TAG) == 1);
        CHECK(receive_int(MPI_ANY_TAG) == 2);
        return;
    }
    int first = 1;
    MPI_Request request;
    MPI_Issend(&first, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    send_int(2, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void a_message_that_does_not_fit_is_not_passed_over(int count) {
    static int too_long[LONG_COUNT];
    line_up();
    if (world_rank == 0) {
        MPI_Request request;
        MPI_Isend(too_long, count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        send_int(7, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return;
    }
    int room[2] = {-1, -1}, class;
    MPI_Error_class(MPI_Recv(room, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), &class);
    CHECK(class == MPI_ERR_TRUNCATE && room[1] == -1);
    CHECK(receive_int(0) == 7);
}

int main(void) {
    test_start();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < ROUNDS; round++) {
        posted_receives_go_first(round % 16);
        a_synchronous_send_is_not_overtaken();
        a_message_that_does_not_fit_is_not_passed_over(round % 2 ? 2 : LONG_COUNT);
    }
    return test_finish();
}
