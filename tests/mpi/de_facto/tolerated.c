// What Open MPI and MPICH both let a program do, or do for it, beyond the standard.
// @ranks 2 4
// @on shm
#include "../check.h"

#define WORLD MPI_COMM_WORLD
#define SELF MPI_COMM_SELF
#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

enum { UNTOUCHED = 77777 };

// One rank makes them, and the ranks' later collectives still match.
static void empty_collectives_need_no_partner(void) {
    int out = 1, in = 0, zeros[4] = {0};
    for (int caller = 0; caller < 2; caller++) {
        if (world_rank == caller) {
            OK(MPI_Bcast(&in, 0, MPI_INT, 0, WORLD));
            OK(MPI_Gather(&out, 0, MPI_INT, &in, 0, MPI_INT, 0, WORLD));
            OK(MPI_Scatter(&out, 0, MPI_INT, &in, 0, MPI_INT, 0, WORLD));
            OK(MPI_Allgather(&out, 0, MPI_INT, &in, 0, MPI_INT, WORLD));
            OK(MPI_Allgatherv(&out, 0, MPI_INT, &in, zeros, zeros, MPI_INT, WORLD));
            OK(MPI_Reduce(&out, &in, 0, MPI_INT, MPI_SUM, 0, WORLD));
            OK(MPI_Reduce_scatter(&out, &in, zeros, MPI_INT, MPI_SUM, WORLD));
            OK(MPI_Scan(&out, &in, 0, MPI_INT, MPI_SUM, WORLD));
            OK(MPI_Exscan(&out, &in, 0, MPI_INT, MPI_SUM, WORLD));
        }
        OK(MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD));
        CHECK_EQ(in, world_size);
    }
}

static void an_empty_message_unpacks_as_nothing(void) {
    int packed, position = 0, value = UNTOUCHED;
    OK(MPI_Unpack(&packed, 0, &position, &value, 1, MPI_INT, WORLD));
    CHECK(position == 0 && value == UNTOUCHED);
}

static void small_sends_need_no_receive(void) {
    char bytes[1024] = {0};
    OK(MPI_Send(bytes, sizeof bytes, MPI_BYTE, world_rank ^ 1, 0, WORLD));
    OK(MPI_Recv(bytes, sizeof bytes, MPI_BYTE, world_rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE));
    // A ready send that comes early is delivered too.
    OK(MPI_Rsend(bytes, 1, MPI_BYTE, world_rank ^ 1, 0, WORLD));
    MPI_Barrier(WORLD);
    OK(MPI_Recv(bytes, 1, MPI_BYTE, world_rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE));
}

static void lower_indices_complete_first(void) {
    MPI_Request requests[4];
    int index, count, indices[4];
    for (int tag = 0; tag < 4; tag++) MPI_Irecv(NULL, 0, MPI_INT, 0, tag, SELF, &requests[tag]);
    for (int tag = 3; tag > 0; tag--) MPI_Send(NULL, 0, MPI_INT, 0, tag, SELF);
    MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE);
    MPI_Status statuses[4];
    MPI_Testsome(4, requests, &count, indices, statuses);
    CHECK(index == 1 && count == 2 && indices[0] == 2 && indices[1] == 3);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, SELF);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

static void outputs_stay_untouched(void) {
    int one = 1, result = UNTOUCHED, flag;
    MPI_Status status = {.MPI_SOURCE = UNTOUCHED, .MPI_ERROR = UNTOUCHED};
    MPI_Iprobe(0, 0, SELF, &flag, &status);
    CHECK_EQ(status.MPI_SOURCE, UNTOUCHED);
    MPI_Exscan(&one, &result, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(world_rank != 0 || result == UNTOUCHED);
    MPI_Reduce(&one, &result, 1, MPI_INT, MPI_SUM, 1, WORLD);
    CHECK(world_rank != 0 || result == UNTOUCHED);
}

static void unused_arguments_may_be_null(void) {
    int one = 1, sum, index;
    MPI_Datatype empty;
    OK(MPI_Reduce(&one, world_rank ? NULL : &sum, 1, MPI_INT, MPI_SUM, 0, WORLD));
    OK(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD));
    OK(MPI_Waitany(0, NULL, &index, MPI_STATUS_IGNORE));
    OK(MPI_Type_create_struct(0, NULL, NULL, NULL, &empty));
    MPI_Type_free(&empty);
    OK(MPI_Free_mem(NULL));
}

static void topologies_keep_the_ranks(void) {
    int shape[2] = {0, 0}, periods[2] = {0, 0}, rank;
    MPI_Comm grid;
    MPI_Dims_create(world_size, 2, shape);
    MPI_Cart_create(WORLD, 2, shape, periods, 1, &grid);
    MPI_Comm_rank(grid, &rank);
    CHECK_EQ(rank, world_rank);
    MPI_Comm_free(&grid);
}

static int clean_up(MPI_Comm comm, int key, void *sum, void *state) {
    int one = 1, is_finalized;
    (void)comm, (void)key, (void)state;
    MPI_Finalized(&is_finalized);
    CHECK(!is_finalized);
    return MPI_Allreduce(&one, sum, 1, MPI_INT, MPI_SUM, WORLD);
}

int main(void) {
    int key, sum = 0;
    test_start();
    return_errors();
    an_empty_message_unpacks_as_nothing();
    empty_collectives_need_no_partner();
    small_sends_need_no_receive();
    lower_indices_complete_first();
    outputs_stay_untouched();
    unused_arguments_may_be_null();
    topologies_keep_the_ranks();
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, NULL);
    MPI_Comm_set_attr(SELF, key, &sum);
    test_finish();
    CHECK_EQ(sum, world_size);
    return 0;
}
