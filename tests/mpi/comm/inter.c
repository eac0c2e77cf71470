// Intercommunicators between the even and the odd ranks.
// @ranks 2 5 8
#include "members.h"

static Members local, remote;
static int odd;

static Members joined(Members first, Members second) {
    for (int i = 0; i < second.size; i++) first.ranks[first.size++] = second.ranks[i];
    return first;
}

// The members whose rank in the group has this parity, highest first.
static Members alternate_reversed(Members members, int parity) {
    Members chosen = {0};
    for (int i = members.size - 1; i >= 0; i--)
        if (i % 2 == parity) chosen.ranks[chosen.size++] = members.ranks[i];
    return chosen;
}

static void check_or_null(MPI_Comm comm, int included, Members ours, Members theirs) {
    if (!included || theirs.size == 0) {
        CHECK(comm == MPI_COMM_NULL);
        return;
    }
    check_inter(comm, ours, theirs);
    MPI_Comm_free(&comm);
}

static void derive(MPI_Comm inter) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(inter, &comm);
    CHECK_EQ(compared(comm, inter), MPI_CONGRUENT);
    check_or_null(comm, 1, local, remote);
    MPI_Comm_idup(inter, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_or_null(comm, 1, local, remote);

    int parity = world_rank / 2 % 2;
    MPI_Comm_split(inter, parity, -world_rank, &comm);
    check_or_null(comm, 1, alternate_reversed(local, parity), alternate_reversed(remote, parity));

    MPI_Group group = group_of(alternate_reversed(local, 1));
    MPI_Comm_create(inter, group, &comm);
    MPI_Group_free(&group);
    check_or_null(comm, parity, alternate_reversed(local, 1), alternate_reversed(remote, 1));
}

static void merge(MPI_Comm inter) {
    MPI_Comm comm;
    MPI_Intercomm_merge(inter, odd ? 0 : 5, &comm);
    check_intra(comm, odd ? joined(local, remote) : joined(remote, local));
    MPI_Comm_free(&comm);

    // With equal flags either group may come first, but all must agree which.
    int first = world_rank;
    MPI_Intercomm_merge(inter, 1, &comm);
    MPI_Bcast(&first, 1, MPI_INT, 0, comm);
    check_intra(comm, first % 2 == odd ? joined(local, remote) : joined(remote, local));
    MPI_Comm_free(&comm);
}

static void from_groups(void) {
    MPI_Group ours = group_of(local), theirs = group_of(remote);
    MPI_Comm comm;
    MPI_Intercomm_create_from_groups(ours, local.size - 1, theirs, remote.size - 1, "halves",
                                     MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_or_null(comm, 1, local, remote);
    MPI_Group_free(&ours);
    MPI_Group_free(&theirs);
}

// An argument that only the leader reads fails the whole group, instead of leaving it waiting.
static void errors(MPI_Comm half, MPI_Comm inter) {
    MPI_Comm comm;
    return_errors();
    MPI_Comm_set_errhandler(half, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Intercomm_merge(half, 0, &comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Intercomm_create(inter, 0, MPI_COMM_WORLD, !odd, 0, &comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Intercomm_create(half, local.size, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, world_size, 0, &comm), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, odd, 0, &comm), MPI_ERR_RANK);
}

int main(void) {
    MPI_Comm half, inter;
    test_start();
    odd = world_rank % 2;
    local = stepping(odd, 2, world_size);
    remote = stepping(!odd, 2, world_size);
    MPI_Comm_split(MPI_COMM_WORLD, odd, 0, &half);

    int leads = world_rank == local.ranks[local.size - 1];
    MPI_Intercomm_create(half, local.size - 1, leads ? MPI_COMM_WORLD : MPI_COMM_NULL,
                         leads ? remote.ranks[remote.size - 1] : -9, 3, &inter);
    check_inter(inter, local, remote);
    CHECK_EQ(compared(inter, half), MPI_UNEQUAL);
    derive(inter);
    merge(inter);
    from_groups();
    errors(half, inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    return test_finish();
}
