// Nonblocking and persistent collectives that overlap, and outlive the arguments they were given.
// @ranks 1 2 3 5
#include "collective.h"

enum { CALLS = 24, COUNT = 5000 };

static int sum_of_ranks(void) { return world_size * (world_size - 1) / 2; }

static void overlapping_calls_keep_their_own_data(void) {
    static int data[CALLS][COUNT];
    MPI_Request requests[CALLS];
    for (int call = 0; call < CALLS; call++) {
        for (int i = 0; i < COUNT; i++) data[call][i] = world_rank + call * i;
        if (call % 2)
            MPI_Ibcast(data[call], COUNT, MPI_INT, call % world_size, MPI_COMM_WORLD,
                       &requests[call]);
        else
            MPI_Iallreduce(MPI_IN_PLACE, data[call], COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           &requests[call]);
        if (call % 7 == 0) MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int turn = 0; turn < CALLS; turn++) {
        int call = world_rank % 2 ? turn : CALLS - 1 - turn;
        MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(data[call][i], call % 2 ? call % world_size + call * i
                                             : sum_of_ranks() + world_size * call * i);
    }
}

// Rank 0 sends only after its barrier, which needs the others to progress inside MPI_Recv. The
// wildcard must not take the barrier's messages.
static void a_blocked_receive_drives_a_collective(void) {
    MPI_Request request;
    int value = 7;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    if (world_rank > 0) {
        value = 0;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int to = 1; world_rank == 0 && to < world_size; to++)
        MPI_Send(&value, 1, MPI_INT, to, 0, MPI_COMM_WORLD);
    CHECK_EQ(value, 7);
}

// Section 6.13: persistent collectives match by their order of creation, not of starting.
static void persistent_calls_start_in_any_order(void) {
    int input[2], output[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(&input[i], &output[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < 5; round++) {
        input[0] = world_rank + round;
        input[1] = 100 * round;
        int first = (world_rank + round) % 2;
        MPI_Start(&requests[first]);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Start(&requests[1 - first]);
        for (int i = 0; i < 2; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQ(output[0], sum_of_ranks() + world_size * round);
        CHECK_EQ(output[1], 100 * round * world_size);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < 2 * *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void handles_may_be_freed_after_the_call(enum form form) {
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &op);
    int *counts = allocate(world_size * sizeof(int));
    int *input = allocate(2 * world_size * sizeof(int)), output[2];
    for (int i = 0; i < world_size; i++) counts[i] = 1;
    for (int i = 0; i < 2 * world_size; i++) input[i] = i;
    if (form == NONBLOCKING)
        MPI_Ireduce_scatter(input, output, counts, pair, op, comm, &request);
    else
        MPI_Reduce_scatter_init(input, output, counts, pair, op, comm, MPI_INFO_NULL, &request);
    MPI_Comm_free(&comm);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    if (form == PERSISTENT) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(&request);
    for (int i = 0; i < 2; i++) CHECK_EQ(output[i], world_size * (2 * world_rank + i));
    free(counts);
    free(input);
}

// Erroneous by the standard, but other MPIs allow it and mpi4py's own tests do it.
static void a_blocking_call_may_overtake_a_nonblocking_one(void) {
    int one = 1, sum = 0;
    MPI_Request request;
    if (world_rank != 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (world_rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, world_size);
}

int main(void) {
    test_start();
    overlapping_calls_keep_their_own_data();
    a_blocked_receive_drives_a_collective();
    a_blocking_call_may_overtake_a_nonblocking_one();
    persistent_calls_start_in_any_order();
    handles_may_be_freed_after_the_call(NONBLOCKING);
    handles_may_be_freed_after_the_call(PERSISTENT);
    return test_finish();
}
