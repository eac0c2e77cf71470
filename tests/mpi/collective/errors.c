// Bad arguments get the standard's class, insignificant ones are ignored, and a message of the
// wrong length is reported without stopping the other ranks.
// @ranks 2 5
// @on shm tcp
#include "collective.h"
#include <sys/mman.h>

enum { MAX_RANKS = 8 };

#define WORLD MPI_COMM_WORLD

static int send[4 * MAX_RANKS], into[4 * MAX_RANKS], ones[MAX_RANKS], places[MAX_RANKS];

static void bad_arguments(void) {
    MPI_Datatype uncommitted;
    MPI_Request request;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    int negative[MAX_RANKS] = {1, -1};
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Bcast(into, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Bcast(into, 1, uncommitted, 0, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Bcast(into, 1, MPI_INT, world_size, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(into, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Ibcast(into, 1, MPI_INT, 0, WORLD, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Allreduce(send, into, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(send, into, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Iscan(send, into, 1, MPI_FLOAT, MPI_BAND, WORLD, &request), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(send, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allgatherv(send, 1, MPI_INT, into, negative, places, MPI_INT, WORLD),
                MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Allgatherv(send, 1, MPI_INT, into, ones, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Allgatherv(send, 1, MPI_INT, NULL, ones, places, MPI_INT, WORLD),
                MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce_scatter(send, into, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Alltoall_c(send, INT64_MAX / 4, MPI_INT, into, 1, MPI_INT, WORLD),
                MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Neighbor_alltoall(send, 1, MPI_INT, into, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    int other = (world_rank + 1) % world_size;
    CHECK_ERROR(MPI_Reduce(MPI_IN_PLACE, into, 1, MPI_INT, MPI_SUM, other, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Gather(MPI_IN_PLACE, 1, MPI_INT, into, 1, MPI_INT, other, WORLD),
                MPI_ERR_BUFFER);
    MPI_Type_free(&uncommitted);
}

static void aliased_buffers(void) {
    int me = world_rank;
    CHECK_ERROR(MPI_Allreduce(into, into, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce(into, into, 1, MPI_INT, MPI_SUM, me, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Exscan(into, into, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce_scatter(into, into, ones, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Gather(into + me, 1, MPI_INT, into, 1, MPI_INT, me, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Scatter(into, 1, MPI_INT, into + me, 1, MPI_INT, me, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allgather(into + me, 1, MPI_INT, into, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Alltoall(into, 1, MPI_INT, into, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);

    // One address is no alias if the displacements keep the data apart, or if there is no data.
    int later[MAX_RANKS];
    for (int i = 0; i < world_size; i++) later[i] = MAX_RANKS + i, into[i] = me;
    CHECK_ERROR(MPI_Alltoallv(into, ones, places, MPI_INT, into, ones, later, MPI_INT, WORLD),
                MPI_SUCCESS);
    for (int i = 0; i < world_size; i++) CHECK_EQ(into[later[i]], i);
    CHECK_ERROR(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
}

static void insignificant_arguments(void) {
    const MPI_Datatype none = MPI_DATATYPE_NULL;
    int value = world_rank + 1;
    if (world_rank == 0) {
        into[0] = 1;
        CHECK_ERROR(MPI_Gatherv(MPI_IN_PLACE, -1, none, into, ones, places, MPI_INT, 0, WORLD), 0);
        for (int i = 0; i < world_size; i++) CHECK_EQ(into[i], i + 1);
        CHECK_ERROR(MPI_Scatter(into, 1, MPI_INT, MPI_IN_PLACE, -1, none, 0, WORLD), 0);
    } else {
        CHECK_ERROR(MPI_Gatherv(&value, 1, MPI_INT, NULL, NULL, NULL, none, 0, WORLD), 0);
        CHECK_ERROR(MPI_Scatter(NULL, -1, none, into, 1, MPI_INT, 0, WORLD), 0);
        CHECK_EQ(into[0], value);
    }
    CHECK_ERROR(MPI_Exscan(&value, world_rank ? into : NULL, 1, MPI_INT, MPI_MAX, WORLD), 0);
    if (world_rank > 0) CHECK_EQ(into[0], world_rank);
}

static void on_an_intercommunicator(void) {
    struct team team = two_groups();
    MPI_Comm_set_errhandler(team.comm, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Scan(send, into, 1, MPI_INT, MPI_SUM, team.comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, into, 1, MPI_INT, MPI_SUM, team.comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Bcast(into, 1, MPI_INT, team.peers, team.comm), MPI_ERR_ROOT);
    MPI_Comm_free(&team.comm);
}

// On two or five ranks, rank 1 is a leaf of the broadcast's tree.
static void lengths_that_disagree(int count) {
    int *data = allocate((count + 1) * sizeof(int)), wrong = world_rank == 1;
    data[count - 1] = world_rank;
    int code = MPI_Bcast(data, count - wrong, MPI_INT, 0, WORLD);
    CHECK_ERROR(code, wrong ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQ(data[count - 1], wrong ? 1 : 0);

    MPI_Request request;
    MPI_Ibcast(data, count + wrong, MPI_INT, 0, WORLD, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), wrong ? MPI_ERR_OTHER : MPI_SUCCESS);

    CHECK(MPI_Allreduce(MPI_IN_PLACE, data, count - wrong, MPI_INT, MPI_MAX, WORLD) != MPI_SUCCESS);

    // Ranks that agree with the one they receive from must still learn that its data is bad.
    for (int difference = -1; difference <= 1; difference += 2) {
        code = MPI_Bcast(data, world_rank == 0 ? count : count + difference, MPI_INT, 0, WORLD);
        CHECK_EQ(code == MPI_SUCCESS, world_rank == 0);
    }
    free(data);
}

// Section 6.4: only the other ranks' buffers are written.
static void the_root_may_broadcast_read_only_memory(void) {
    char *data = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(data != MAP_FAILED);
    if (world_rank == 0) {
        fill_pattern(data, MIB, 1);
        CHECK_EQ(mprotect(data, MIB, PROT_READ), 0);
    }
    CHECK_ERROR(MPI_Bcast(data, MIB, MPI_BYTE, 0, WORLD), MPI_SUCCESS);
    CHECK_PATTERN(data, MIB, 1);
    munmap(data, MIB);
}

int main(void) {
    test_start();
    return_errors();
    for (int i = 0; i < MAX_RANKS; i++) ones[i] = 1, places[i] = i;
    bad_arguments();
    aliased_buffers();
    insignificant_arguments();
    on_an_intercommunicator();
    lengths_that_disagree(10);
    lengths_that_disagree(50002);
    the_root_may_broadcast_read_only_memory();
    return test_finish();
}
