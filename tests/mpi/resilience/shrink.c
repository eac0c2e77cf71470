// Agreeing and shrinking after deaths, on an intracommunicator and an intercommunicator. The last
// rank dies while the others are in MPI_Finalize.
// @ranks 6
// @timeout 15
// @deaths 3
// @on shm tcp mixed in-memory
#include "deaths.h"

static void has_ranks(MPI_Comm comm, int expected, int expected_rank) {
    int rank, members = 1 << world_rank;
    MPI_Comm_rank(comm, &rank);
    CHECK_EQ(rank, expected_rank);
    CHECK_EQ(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_BOR, comm), MPI_SUCCESS);
    CHECK_EQ(members, expected);
}

static void agree(MPI_Comm comm, int class, int contributors) {
    int flag = ~(1 << world_rank);
    CHECK_ERROR(MPIX_Comm_agree(comm, &flag), class);
    CHECK_EQ(flag, ~contributors);
}

int main(void) {
    MPI_Comm comm, half, inter, shrunk, again, merged;
    mortal_start();
    int is_odd = world_rank % 2;
#ifdef MPIX_FT
    int *is_tolerant, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_tolerant, &flag);
    CHECK(flag && *is_tolerant);
#endif
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_split(comm, is_odd, 0, &half);
    MPI_Intercomm_create(half, 0, comm, !is_odd, 0, &inter);

    die_after(0, 20);
    agree(comm, MPIX_ERR_PROC_FAILED, 076);
    // One rank that has not acknowledged the death makes the agreement fail at all.
    if (world_rank != 4) MPIX_Comm_failure_ack(comm);
    agree(comm, MPIX_ERR_PROC_FAILED, 076);
    MPIX_Comm_failure_ack(comm);
    agree(comm, MPI_SUCCESS, 076);
    CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Barrier(half), is_odd ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Barrier(inter), MPIX_ERR_PROC_FAILED);
    agree(inter, MPIX_ERR_PROC_FAILED, is_odd ? 024 : 052);
    CHECK_EQ(MPIX_Comm_shrink(comm, &shrunk), MPI_SUCCESS);
    has_ranks(shrunk, 076, world_rank - 1);

    // This one dies while the others shrink.
    die_after(3, 20);
    CHECK_EQ(MPIX_Comm_shrink(shrunk, &again), MPI_SUCCESS);
    has_ranks(again, 066, world_rank - 1 - (world_rank > 3));
    CHECK_EQ(MPI_Comm_free(&shrunk), MPI_SUCCESS);
    MPIX_Comm_revoke(inter);
    CHECK_EQ(MPIX_Comm_shrink(inter, &shrunk), MPI_SUCCESS);
    CHECK_EQ(MPI_Intercomm_merge(shrunk, is_odd, &merged), MPI_SUCCESS);
    has_ranks(merged, 066, 2 * is_odd + (world_rank > 3));

    MPI_Comm *all[] = {&comm, &half, &inter, &shrunk, &again, &merged};
    for (int i = 0; i < LENGTH(all); i++) CHECK_EQ(MPI_Comm_free(all[i]), MPI_SUCCESS);
    die_after(1, 20);
    return survivor_finish();
}
