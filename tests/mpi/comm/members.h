// Checks who is in a communicator, both by its groups and by sending through it.
#ifndef MEMBERS_H
#define MEMBERS_H

#include "../check.h"

enum { MAX_RANKS = 64 };

// World ranks, in a group's order.
typedef struct {
    int size, ranks[MAX_RANKS];
} Members;

// first, first + step, ... for as long as they are below `end` and not negative.
static inline Members stepping(int first, int step, int end) {
    Members members = {0};
    for (int rank = first; rank >= 0 && rank < end; rank += step)
        members.ranks[members.size++] = rank;
    return members;
}

static inline Members everyone(void) { return stepping(0, 1, world_size); }

static inline MPI_Group group_of(Members members) {
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, members.size, members.ranks, &group);
    MPI_Group_free(&world);
    return group;
}

// Frees the group.
static inline void check_group(MPI_Group group, Members members) {
    MPI_Group expected = group_of(members);
    int result;
    MPI_Group_compare(group, expected, &result);
    CHECK_EQ(result, MPI_IDENT);
    MPI_Group_free(&expected);
    MPI_Group_free(&group);
}

// Everyone sends its world rank to each target.
static inline void check_traffic(MPI_Comm comm, Members targets) {
    MPI_Request sends[MAX_RANKS];
    for (int i = 0; i < targets.size; i++)
        MPI_Isend(&world_rank, 1, MPI_INT, i, 7, comm, &sends[i]);
    for (int i = 0; i < targets.size; i++) {
        int sender;
        MPI_Recv(&sender, 1, MPI_INT, i, 7, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(sender, targets.ranks[i]);
    }
    for (int i = 0; i < targets.size; i++) MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
}

static inline void check_local(MPI_Comm comm, Members members, int is_inter) {
    int rank, size, flag;
    MPI_Group group;
    CHECK(comm != MPI_COMM_NULL);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Comm_test_inter(comm, &flag);
    CHECK_EQ(size, members.size);
    CHECK_EQ(members.ranks[rank], world_rank);
    CHECK_EQ(flag, is_inter);
    MPI_Comm_group(comm, &group);
    check_group(group, members);
}

static inline void check_intra(MPI_Comm comm, Members members) {
    check_local(comm, members, 0);
    check_traffic(comm, members);
}

static inline void check_inter(MPI_Comm comm, Members local, Members remote) {
    int size;
    MPI_Group group;
    check_local(comm, local, 1);
    MPI_Comm_remote_size(comm, &size);
    CHECK_EQ(size, remote.size);
    MPI_Comm_remote_group(comm, &group);
    check_group(group, remote);
    check_traffic(comm, remote);
}

static inline int compared(MPI_Comm a, MPI_Comm b) {
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

#endif
