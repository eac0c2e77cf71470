// Rank 0 runs under callgrind, and has it write a profile of each kind of work, at two sizes.
// Nothing that is counted waits for rank 1.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <valgrind/callgrind.h>

#define WORLD MPI_COMM_WORLD
#define SELF MPI_COMM_SELF
#define EACH(i) for (int i = 0; i < n; i++)
#define BACKWARDS(i) for (int i = n - 1; i >= 0; i--)

enum { FEW = 500, MANY = 8 * FEW };

static MPI_Request sends[MANY], receives[MANY];
static int numbers[MANY], flag;

static void finish(int n, MPI_Request *requests) { MPI_Waitall(n, requests, MPI_STATUSES_IGNORE); }

static void cancel_newest_first(int n, MPI_Request *requests) {
    BACKWARDS(i) MPI_Cancel(&requests[i]);
    finish(n, requests);
}

// A message completes, and the progress loop takes a turn.
static void turn(void) {
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void cancelled_receives(int n) {
    EACH(i) MPI_Irecv(NULL, 0, MPI_INT, 0, 0, SELF, &receives[i]);
    cancel_newest_first(n, receives);
}

static void cancelled_messages(int n) {
    EACH(i) MPI_Issend(NULL, 0, MPI_INT, 0, 0, SELF, &sends[i]);
    cancel_newest_first(n, sends);
}

static void cancelled_sends(int n) {
    EACH(i) MPI_Issend(NULL, 0, MPI_INT, 1, 0, WORLD, &sends[i]);
    EACH(i) MPI_Cancel(&sends[(i + n / 2) % n]);
}

static void after_cancelled_sends(int n) { finish(n, sends); }

static void freed_requests(int n) {
    EACH(i) {
        MPI_Issend(NULL, 0, MPI_INT, 0, i, SELF, &sends[i]);
        MPI_Request_free(&sends[i]);
    }
    EACH(i) {
        MPI_Comm other;
        MPI_Comm_dup(SELF, &other);
        MPI_Comm_disconnect(&other);
    }
    BACKWARDS(i) MPI_Recv(NULL, 0, MPI_INT, 0, i, SELF, MPI_STATUS_IGNORE);
}

static void persistent_requests(int n) {
    EACH(i) MPI_Recv_init(NULL, 0, MPI_INT, 0, i, SELF, &receives[i]);
    MPI_Startall(n, receives);
    BACKWARDS(i) MPI_Send(NULL, 0, MPI_INT, 0, i, SELF);
    MPI_Testsome(n, receives, &flag, numbers, MPI_STATUSES_IGNORE);
    EACH(i) MPI_Request_free(&receives[i]);
}

static void partitioned_requests(int n) {
    EACH(i) MPI_Precv_init(&numbers[i], 1, 1, MPI_INT, 0, i, SELF, MPI_INFO_NULL, &receives[i]);
    EACH(i) MPI_Psend_init(&flag, 1, 1, MPI_INT, 0, i, SELF, MPI_INFO_NULL, &sends[i]);
    MPI_Startall(n, receives);
    MPI_Startall(n, sends);
    EACH(i) {
        MPI_Pready(0, sends[i]);
        finish(1, &receives[i]);
    }
    finish(n, sends);
    EACH(i) MPI_Request_free(&sends[i]);
    EACH(i) MPI_Request_free(&receives[i]);
}

static int query(void *state, MPI_Status *status) { return (void)state, (void)status, 0; }
static int release(void *state) { return (void)state, 0; }
static int cancel(void *state, int is_complete) { return (void)state, (void)is_complete, 0; }

static void generalized_requests(int n) {
    EACH(i) MPI_Grequest_start(query, release, cancel, NULL, &sends[i]);
    BACKWARDS(i) {
        MPI_Grequest_complete(sends[i]);
        turn();
    }
    finish(n, sends);
}

// The buffer stays full, while its messages leave from the middle.
static void buffered_sends(int n) {
    static int buffer[MANY];
    void *address;
    MPI_Buffer_attach(buffer, n * (int)sizeof(int));
    EACH(i) MPI_Bsend(&i, 1, MPI_INT, 0, i == n / 2, SELF);
    EACH(i) {
        MPI_Recv(numbers, 1, MPI_INT, 0, 1, SELF, MPI_STATUS_IGNORE);
        MPI_Bsend(&i, 1, MPI_INT, 0, 1, SELF);
    }
    EACH(i) MPI_Recv(numbers, 1, MPI_INT, 0, MPI_ANY_TAG, SELF, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&address, &flag);
}

static void exchanges(int n) {
    EACH(i)
    MPI_Isendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, NULL, 0, MPI_INT, 0, i, SELF, &sends[i]);
    EACH(i) {
        MPI_Send(NULL, 0, MPI_INT, 0, i, SELF);
        finish(1, &sends[i]);
    }
}

static void pending_collectives(int n) {
    EACH(i) MPI_Ibcast(&numbers[i], 1, MPI_INT, 1, WORLD, &receives[i]);
    EACH(i) turn();
}

static void after_pending_collectives(int n) {
    MPI_Send(&n, 1, MPI_INT, 1, 1, WORLD);
    finish(n, receives);
}

static void communicators(int n) {
    static MPI_Comm made[MANY];
    EACH(i) MPI_Comm_dup(SELF, &made[i]);
    EACH(i) MPI_Irecv(NULL, 0, MPI_INT, 0, 0, made[i], &receives[i]);
    BACKWARDS(i) MPI_Send(NULL, 0, MPI_INT, 0, 0, made[i]);
    finish(n, receives);
    EACH(i) MPI_Comm_free(&made[i]);
}

static void windows(int n) {
    static MPI_Win made[MANY];
    EACH(i) MPI_Win_create(&flag, sizeof flag, 1, MPI_INFO_NULL, SELF, &made[i]);
    EACH(i) MPI_Win_fence(0, made[i]);
    EACH(i) MPI_Win_free(&made[i]);
}

static void attached_regions(int n) {
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, SELF, &window);
    EACH(i) MPI_Win_attach(window, &numbers[i], i % 2 * sizeof(int));
    BACKWARDS(i) MPI_Win_detach(window, &numbers[i]);
    MPI_Win_free(&window);
}

static void attributes(int n) {
    MPI_Comm original, copy;
    MPI_Comm_dup(SELF, &original);
    EACH(i) MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &numbers[i], NULL);
    EACH(i) MPI_Comm_set_attr(original, numbers[i], NULL);
    MPI_Comm_dup(original, &copy);
    EACH(i) MPI_Comm_delete_attr(copy, numbers[i]);
    EACH(i) MPI_Comm_free_keyval(&numbers[i]);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&original);
}

#define WORK(name)                                                                                 \
    { #name, name, NULL }
static const struct {
    const char *name;
    void (*counted)(int), (*uncounted)(int);
} works[] = {
    WORK(cancelled_receives),
    WORK(cancelled_messages),
    {"cancelled_sends", cancelled_sends, after_cancelled_sends},
    WORK(freed_requests),
    WORK(persistent_requests),
    WORK(partitioned_requests),
    WORK(generalized_requests),
    WORK(buffered_sends),
    WORK(exchanges),
    {"pending_collectives", pending_collectives, after_pending_collectives},
    WORK(communicators),
    WORK(windows),
    WORK(attached_regions),
    WORK(attributes),
};

static void count_all(void) {
    for (size_t kind = 0; kind < sizeof works / sizeof *works; kind++)
        for (int n = FEW; n <= MANY; n += MANY - FEW) {
            char name[64];
            snprintf(name, sizeof name, "%s/%s", works[kind].name, n == FEW ? "few" : "many");
            CALLGRIND_ZERO_STATS;
            works[kind].counted(n);
            CALLGRIND_DUMP_STATS_AT(name);
            if (works[kind].uncounted) works[kind].uncounted(n);
        }
}

static void answer_broadcasts(void) {
    for (int round = 0, n; round < 2; round++) {
        MPI_Recv(&n, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        EACH(i) MPI_Ibcast(&numbers[i], 1, MPI_INT, 1, WORLD, &sends[i]);
        finish(n, sends);
    }
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    if (rank == 0) count_all();
    else answer_broadcasts();
    return MPI_Finalize();
}
