// Every constructor of a communicator fails, with a null handle, when a member dies instead of
// calling it. Each waits in a thread of its own, so that one death meets them all.
// @ranks 5
// @timeout 15
// @deaths 1
// @on shm tcp mixed
// @args 0
// @args 3
#include "deaths.h"
#include <pthread.h>

enum { KINDS = 19, FIRST_WITHOUT_PARENT = 17 };

typedef struct {
    int kind;
    // `half` has the ranks of one parity, and `inter` joins the two halves.
    MPI_Comm comm, half, inter;
    pthread_t thread;
} Call;

static MPI_Group everyone, ours, theirs;

static int make(Call *c, MPI_Comm *made) {
    int size[] = {world_size}, one[] = {1}, next[] = {(world_rank + 1) % world_size};
    int previous[] = {(world_rank + world_size - 1) % world_size};
    int is_odd = world_rank % 2, no_edges[5] = {0};
    MPI_Info none = MPI_INFO_NULL;
    MPI_Comm comm = c->comm, early;
    MPI_Request request;
    switch (c->kind) {
    case 0:
        return MPI_Comm_dup(comm, made);
    case 1:
        return MPI_Comm_dup_with_info(comm, none, made);
    case 2: {
        // This handle exists before the outcome is known.
        CHECK_EQ(MPI_Comm_idup(comm, &early, &request), MPI_SUCCESS);
        int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(MPI_Comm_free(&early), MPI_SUCCESS);
        *made = early;
        return code;
    }
    case 3:
        return MPI_Comm_create(comm, ours, made);
    case 4:
        return MPI_Comm_create_group(comm, everyone, 7, made);
    case 5:
        return MPI_Comm_split(comm, is_odd, 0, made);
    case 6:
        return MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, none, made);
    case 7:
        return MPI_Cart_create(comm, 1, size, one, 1, made);
    case 8:
        return MPI_Cart_sub(comm, one, made);
    case 9:
        return MPI_Graph_create(comm, world_size, no_edges, no_edges, 0, made);
    case 10:
        return MPI_Dist_graph_create(comm, 1, &world_rank, one, next, one, none, 0, made);
    case 11:
        return MPI_Dist_graph_create_adjacent(comm, 1, previous, one, 1, next, one, none, 0, made);
    case 12:
        return MPI_Intercomm_create(c->half, 0, comm, !is_odd, 7, made);
    case 13:
        return MPI_Intercomm_merge(c->inter, is_odd, made);
    case 14:
        return MPI_Comm_dup(c->inter, made);
    case 15:
        return MPI_Comm_split(c->inter, 0, 0, made);
    case 16:
        return MPI_Comm_create(c->inter, ours, made);
    case 17:
        return MPI_Comm_create_from_group(everyone, "all", none, MPI_ERRORS_RETURN, made);
    default:
        return MPI_Intercomm_create_from_groups(ours, 0, theirs, 0, "two", none, MPI_ERRORS_RETURN,
                                                made);
    }
}

static void fails(Call *c, int expected) {
    MPI_Comm made = MPI_COMM_SELF;
    int code = make(c, &made);
    CHECK_MSG(code == expected && made == MPI_COMM_NULL, "constructor %d gave %d", c->kind, code);
}

static void *block(void *call) {
    fails(call, MPIX_ERR_PROC_FAILED);
    return NULL;
}

static void has_all(MPI_Comm survivors) {
    int count = 1;
    CHECK_EQ(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, survivors), MPI_SUCCESS);
    CHECK_EQ(count, world_size - 1);
    MPI_Comm_free(&survivors);
}

int main(int argc, char **argv) {
    Call calls[KINDS];
    MPI_Comm survivors;
    MPI_Group rest;
    int level, victim = argc > 1 ? atoi(argv[1]) : 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    mortal_start();
    for (Call *c = calls; c < calls + KINDS; c++) {
        c->kind = (int)(c - calls);
        MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, 0, &c->comm);
        MPI_Comm_split(c->comm, world_rank % 2, 0, &c->half);
        MPI_Intercomm_create(c->half, 0, c->comm, !(world_rank % 2), 0, &c->inter);
    }
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Comm_group(calls->half, &ours);
    MPI_Comm_remote_group(calls->inter, &theirs);

    for (Call *c = calls; c < calls + KINDS && world_rank != victim; c++)
        CHECK_EQ(pthread_create(&c->thread, NULL, block, c), 0);
    die_after(victim, 30);
    for (Call *c = calls; c < calls + KINDS; c++) pthread_join(c->thread, NULL);
    await_death(victim);
    for (Call *c = calls; c < calls + KINDS; c++) block(c);

    // Only the members of the group take part in these, whatever has failed with the same tag.
    MPI_Group_excl(everyone, 1, &victim, &rest);
    CHECK_EQ(MPI_Comm_create_group(calls[4].comm, rest, 7, &survivors), MPI_SUCCESS);
    has_all(survivors);
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    CHECK_EQ(MPI_Comm_create_from_group(rest, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &survivors),
             0);
    has_all(survivors);

    for (Call *c = calls; c < calls + FIRST_WITHOUT_PARENT; c++) {
        MPI_Comm *all[] = {&c->comm, &c->half, &c->inter};
        for (int i = 0; i < LENGTH(all); i++) MPIX_Comm_revoke(*all[i]);
        fails(c, MPIX_ERR_REVOKED);
        for (int i = 0; i < LENGTH(all); i++) CHECK_EQ(MPI_Comm_free(all[i]), MPI_SUCCESS);
    }
    return survivor_finish();
}
