// Every collective ends when a rank dies instead of calling it. If it succeeds, its data is right.
// Each blocking call waits in a thread of its own, so that one death meets them all.
// @ranks 5
// @timeout 15
// @deaths 1
// @on shm tcp mixed in-memory
// @env WEFT_SHARED_COLLECTIVES_AFTER=1
// @args 0
// @args 3
#include "deaths.h"
#include <pthread.h>

enum { RANKS = 5, KINDS = 20, SHORT = 1, LONG = 5000, CALLS = 2 * KINDS };
typedef enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } Form;

typedef struct {
    int kind, count, counts[RANKS], offsets[RANKS], bytes[RANKS];
    Form form;
    MPI_Datatype types[RANKS];
    MPI_Comm comm;
    MPI_Request request;
    pthread_t thread;
    long *out, *in, *expected;
} Call;

static int victim;
static Call calls[FORMS][CALLS];

#define IN_FORM(Name, name, ...)                                                                   \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                               \
     : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, &c->request)                                 \
                           : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &c->request))

static int make(Call *c, Form form, MPI_Comm comm) {
    const MPI_Datatype T = MPI_LONG;
    long *out = c->out, *in = c->in;
    int n = c->count, *ns = c->counts, *at = c->offsets, root = 1;
    switch (c->kind) {
    case 0:
        return IN_FORM(Barrier, barrier, comm);
    case 1:
        return IN_FORM(Bcast, bcast, world_rank == root ? out : in, n, T, root, comm);
    case 2:
        return IN_FORM(Bcast, bcast, world_rank == victim ? out : in, n, T, victim, comm);
    case 3:
        return IN_FORM(Gather, gather, out, n, T, in, n, T, root, comm);
    case 4:
        return IN_FORM(Gatherv, gatherv, out, n, T, in, ns, at, T, victim, comm);
    case 5:
        return IN_FORM(Scatter, scatter, out, n, T, in, n, T, victim, comm);
    case 6:
        return IN_FORM(Scatterv, scatterv, out, ns, at, T, in, n, T, root, comm);
    case 7:
        return IN_FORM(Allgather, allgather, out, n, T, in, n, T, comm);
    case 8:
        return IN_FORM(Allgatherv, allgatherv, out, n, T, in, ns, at, T, comm);
    case 9:
        return IN_FORM(Alltoall, alltoall, out, n, T, in, n, T, comm);
    case 10:
        return IN_FORM(Alltoallv, alltoallv, out, ns, at, T, in, ns, at, T, comm);
    case 11:
        return IN_FORM(Alltoallw, alltoallw, out, ns, c->bytes, c->types, in, ns, c->bytes,
                       c->types, comm);
    case 12:
        return IN_FORM(Reduce, reduce, out, in, n, T, MPI_SUM, root, comm);
    case 13:
        return IN_FORM(Allreduce, allreduce, out, in, n, T, MPI_SUM, comm);
    case 14:
        return IN_FORM(Reduce_scatter, reduce_scatter, out, in, ns, T, MPI_SUM, comm);
    case 15:
        return IN_FORM(Reduce_scatter_block, reduce_scatter_block, out, in, n, T, MPI_SUM, comm);
    case 16:
        return IN_FORM(Scan, scan, out, in, n, T, MPI_SUM, comm);
    case 17:
        return IN_FORM(Exscan, exscan, out, in, n, T, MPI_SUM, comm);
    case 18:
        return IN_FORM(Neighbor_allgather, neighbor_allgather, out, n, T, in, n, T, comm);
    default:
        return IN_FORM(Neighbor_alltoall, neighbor_alltoall, out, n, T, in, n, T, comm);
    }
}

static size_t room(const Call *c) { return RANKS * c->count * sizeof(long); }

static void load(Call *c, int round) {
    fill_pattern(c->out, room(c), round * RANKS + world_rank);
    memset(c->in, 0, room(c));
}

// The result to expect comes from another communicator, so that data left in this one is wrong.
static void prepare(Call *c, int index, Form form, MPI_Comm ring, MPI_Comm comm) {
    *c = (Call){.kind = index % KINDS, .count = index < KINDS ? SHORT : LONG, .form = form};
    for (int rank = 0; rank < RANKS; rank++) {
        c->counts[rank] = c->count, c->offsets[rank] = rank * c->count;
        c->bytes[rank] = c->offsets[rank] * (int)sizeof(long), c->types[rank] = MPI_LONG;
    }
    c->comm = comm, c->out = allocate(room(c)), c->in = allocate(room(c));
    if (form == BLOCKING) {
        load(c, 0);
        for (int warm = 0; warm < 2; warm++) CHECK_EQ(make(c, BLOCKING, comm), MPI_SUCCESS);
        load(c, 1);
        CHECK_EQ(make(c, BLOCKING, ring), MPI_SUCCESS);
        c->expected = memcpy(allocate(room(c)), c->in, room(c));
    } else {
        c->expected = calls[BLOCKING][index].expected;
    }
    if (form == PERSISTENT) CHECK_EQ(make(c, PERSISTENT, comm), MPI_SUCCESS);
}

static void judge(const Call *c, int code, int failure) {
    int may_succeed = c->kind != 0 && failure != MPIX_ERR_REVOKED;
    CHECK_MSG(code == failure || (code == MPI_SUCCESS && may_succeed),
              "kind %d of %d in form %d gave %d", c->kind, c->count, c->form, code);
    CHECK_MSG(code != MPI_SUCCESS || memcmp(c->in, c->expected, room(c)) == 0,
              "kind %d of %d in form %d has wrong data", c->kind, c->count, c->form);
}

static void *block(void *call) {
    Call *c = call;
    load(c, 1);
    judge(c, make(c, BLOCKING, c->comm), MPIX_ERR_PROC_FAILED);
    return NULL;
}

static void start_requests(void) {
    for (Form form = NONBLOCKING; form < FORMS; form++)
        for (Call *c = calls[form]; c < calls[form] + CALLS; c++) {
            load(c, 1);
            CHECK_EQ(form == PERSISTENT ? MPI_Start(&c->request) : make(c, form, c->comm), 0);
        }
}

static void end_requests(int failure) {
    for (Form form = NONBLOCKING; form < FORMS; form++)
        for (Call *c = calls[form]; c < calls[form] + CALLS; c++) {
            judge(c, MPI_Wait(&c->request, MPI_STATUS_IGNORE), failure);
            CHECK_EQ(c->request == MPI_REQUEST_NULL, form == NONBLOCKING);
        }
}

int main(int argc, char **argv) {
    MPI_Comm ring, own;
    int level, flag = 1;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    mortal_start();
    victim = argc > 1 ? atoi(argv[1]) : 0;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    for (int i = 0; i < CALLS; i++) {
        MPI_Comm_dup(ring, &own);
        prepare(&calls[BLOCKING][i], i, BLOCKING, ring, own);
        prepare(&calls[NONBLOCKING][i], i, NONBLOCKING, ring, ring);
        prepare(&calls[PERSISTENT][i], i, PERSISTENT, ring, ring);
    }
    Call *blocking = calls[BLOCKING];
    if (world_rank != victim) {
        start_requests();
        for (Call *c = blocking; c < blocking + CALLS; c++)
            CHECK_EQ(pthread_create(&c->thread, NULL, block, c), 0);
    }
    die_after(victim, 30);
    end_requests(MPIX_ERR_PROC_FAILED);
    for (Call *c = blocking; c < blocking + CALLS; c++) pthread_join(c->thread, NULL);

    // Calls that begin after the death.
    await_death(victim);
    for (Call *c = blocking; c < blocking + CALLS; c++) block(c);
    start_requests();
    end_requests(MPIX_ERR_PROC_FAILED);

    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    for (Call *c = blocking; c < blocking + CALLS; c++) {
        MPIX_Comm_revoke(c->comm);
        judge(c, make(c, BLOCKING, c->comm), MPIX_ERR_REVOKED);
        CHECK_EQ(MPI_Comm_free(&c->comm), MPI_SUCCESS);
    }
    MPIX_Comm_revoke(ring);
    start_requests();
    end_requests(MPIX_ERR_REVOKED);
    for (int i = 0; i < CALLS; i++) CHECK_EQ(MPI_Request_free(&calls[PERSISTENT][i].request), 0);
    CHECK_EQ(MPI_Comm_free(&ring), MPI_SUCCESS);
    return survivor_finish();
}
