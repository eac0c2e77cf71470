// Communicators from other communicators and from groups.
// @ranks 1 2 5
#include "members.h"

static void duplicates_are_separate(void) {
    MPI_Comm first, second;
    MPI_Request sends[2];
    int next = (world_rank + 1) % world_size, values[2] = {1, 2}, value;
    MPI_Comm_dup(MPI_COMM_WORLD, &first);
    MPI_Comm_dup(first, &second);
    check_intra(second, everyone());
    CHECK_EQ(compared(first, first), MPI_IDENT);
    CHECK_EQ(compared(first, second), MPI_CONGRUENT);
    MPI_Barrier(second);
    MPI_Isend(&values[0], 1, MPI_INT, next, 0, first, &sends[0]);
    MPI_Isend(&values[1], 1, MPI_INT, next, 0, second, &sends[1]);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, second, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 2);
    MPI_Comm_free(&second);
    CHECK(second == MPI_COMM_NULL);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, first, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 1);
    MPI_Comm_free(&first);
    for (int i = 0; i < 2; i++) MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
}

// Each rank starts all the duplications before it waits for any, the last first.
static void nonblocking_duplicates(void) {
    MPI_Comm comms[6], blocking;
    MPI_Request requests[6];
    for (int i = 0; i < 6; i++) MPI_Comm_idup(MPI_COMM_WORLD, &comms[i], &requests[i]);
    MPI_Comm_dup(MPI_COMM_WORLD, &blocking);
    MPI_Comm_free(&blocking);
    for (int i = 5; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        check_intra(comms[i], everyone());
        MPI_Comm_free(&comms[i]);
    }
}

static void idup_does_not_wait_for_rank_0(void) {
    MPI_Comm comm;
    MPI_Request request;
    if (world_rank == 0)
        for (int i = 1; i < world_size; i++)
            MPI_Recv(NULL, 0, MPI_INT, i, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    if (world_rank != 0) MPI_Ssend(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_intra(comm, everyone());
    MPI_Comm_free(&comm);
}

static void disjoint_groups_at_once(void) {
    Members mine = stepping(world_rank % 2, 2, world_size);
    MPI_Group group = group_of(mine);
    MPI_Comm comm;
    MPI_Comm_create(MPI_COMM_WORLD, group, &comm);
    MPI_Group_free(&group);
    check_intra(comm, mine);
    MPI_Comm_free(&comm);
    MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

// Rank 0 pairs with each other rank in turn, under one tag, and they all call at once.
static void one_tag_for_many_groups(int parentless) {
    for (int other = world_size - 1; other > 0; other--) {
        if (world_rank != 0 && world_rank != other) continue;
        Members pair = {2, {other, 0}};
        MPI_Group group = group_of(pair);
        MPI_Comm comm;
        if (parentless)
            MPI_Comm_create_from_group(group, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        else
            MPI_Comm_create_group(MPI_COMM_WORLD, group, 7, &comm);
        check_intra(comm, pair);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
    }
}

static void splits(void) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    check_intra(comm, stepping(world_size - 1, -1, world_size));
    CHECK_EQ(compared(comm, MPI_COMM_WORLD), world_size == 1 ? MPI_CONGRUENT : MPI_SIMILAR);
    MPI_Comm_free(&comm);

    int colours[3] = {INT32_MAX, 0, MPI_UNDEFINED};
    MPI_Comm_split(MPI_COMM_WORLD, colours[world_rank % 3], 5, &comm);
    if (world_rank % 3 == 2) {
        CHECK(comm == MPI_COMM_NULL);
        return;
    }
    check_intra(comm, stepping(world_rank % 3, 3, world_size));
    CHECK_EQ(compared(comm, MPI_COMM_WORLD), world_size == 1 ? MPI_CONGRUENT : MPI_UNEQUAL);
    MPI_Comm_free(&comm);
}

static void errors(void) {
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Group world = group_of(everyone());
    int size;
    return_errors();
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_dup(MPI_COMM_NULL, &comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_create_group(MPI_COMM_WORLD, world, -1, &comm), MPI_ERR_TAG);
    if (world_size > 1) CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    MPI_Group_free(&world);

    // The duplicate returns this error only if it has inherited the handler.
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_ERROR(MPI_Comm_remote_size(comm, &size), MPI_ERR_COMM);
    MPI_Comm_free(&comm);
}

int main(void) {
    test_start();
    duplicates_are_separate();
    nonblocking_duplicates();
    idup_does_not_wait_for_rank_0();
    disjoint_groups_at_once();
    one_tag_for_many_groups(0);
    one_tag_for_many_groups(1);
    splits();
    errors();
    return test_finish();
}
