// What the tests of collectives share: the three forms of a call, and groups to run it on.
#ifndef COLLECTIVE_H
#define COLLECTIVE_H

#include "../check.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

// Runs a collective in the given form. `_c` as the suffix selects the large-count functions.
#define RUN_AS(suffix, form, Name, name, ...)                                                    \
    do {                                                                                         \
        MPI_Request request_;                                                                    \
        if ((form) == BLOCKING) {                                                                \
            MPI_##Name##suffix(__VA_ARGS__);                                                     \
        } else if ((form) == NONBLOCKING) {                                                      \
            MPI_I##name##suffix(__VA_ARGS__, &request_);                                         \
            MPI_Wait(&request_, MPI_STATUS_IGNORE);                                              \
        } else {                                                                                 \
            MPI_##Name##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, &request_);                    \
            MPI_Start(&request_);                                                                \
            MPI_Wait(&request_, MPI_STATUS_IGNORE);                                              \
            MPI_Request_free(&request_);                                                         \
        }                                                                                        \
    } while (0)

#define RUN(form, Name, name, ...) RUN_AS(, form, Name, name, __VA_ARGS__)

// The same on every rank, so each can work out what the others chose.
static inline uint64_t mix(uint64_t seed, uint64_t salt) {
    uint64_t word = (seed * 0x100000001b3 + salt + 1) * UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ (word >> 31)) * UINT64_C(0xd6e8feb86659fd93);
    return word ^ (word >> 32);
}

// A communicator of either kind. A process's id is unique across both groups.
struct team {
    MPI_Comm comm;
    int inter, side, rank, size;
    int peers;      // The size of the group that data comes from.
    int id;
    int first_peer; // The id of that group's rank 0.
};

enum { SIDE_IDS = 1000 };

static inline struct team team_of(MPI_Comm comm, int inter, int side) {
    struct team team = {.comm = comm, .inter = inter, .side = side};
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    team.peers = team.size;
    if (inter) MPI_Comm_remote_size(comm, &team.peers);
    team.id = side * SIDE_IDS + team.rank;
    team.first_peer = (side ^ inter) * SIDE_IDS;
    return team;
}

// All ranks in reverse, so that a rank is not mistaken for its world rank.
static inline struct team one_group(void) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    return team_of(comm, 0, 0);
}

// The first third of the ranks, rounded up, against the others.
static inline struct team two_groups(void) {
    int boundary = (world_size + 2) / 3, side = world_rank >= boundary;
    MPI_Comm half, comm;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, side ? 0 : boundary, 0, &comm);
    MPI_Comm_free(&half);
    return team_of(comm, 1, side);
}

// The parts that a process plays in a rooted operation.
struct root {
    int argument;
    int id;
    int here;   // This process is the root.
    int member; // It has a block of its own.
};

static inline struct root choose_root(const struct team *team, uint64_t random) {
    int side = team->inter ? (int)(random >> 32 & 1) : 0, ours = side == team->side;
    int rank = (int)(random % (uint64_t)(ours ? team->size : team->peers));
    struct root root = {rank, side * SIDE_IDS + rank, ours && rank == team->rank, 1};
    if (team->inter && ours) {
        root.argument = root.here ? MPI_ROOT : MPI_PROC_NULL;
        root.member = 0;
    }
    return root;
}

#endif
