// Each kind of misuse that `mpirun --check` finds, beside its correct twin. It needs three ranks.
// The arguments name the cases that go wrong. Tests find a call's line by its comment.
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define EACH(i, count) for (int i = 0; i < (count); i++)

static int rank, wrong, a[64], b[64];

static void require(int condition) {
    if (!condition)
        MPI_Abort(WORLD, 99);
}

// Every rank makes the mistake, and several times.
static void type(void) {
    EACH(round, 3) {
        MPI_Request request;
        MPI_Isend(a, 4, MPI_INT, (rank + 1) % 3, 7, WORLD, &request); // ints
        MPI_Recv(b, 8, wrong ? MPI_FLOAT : MPI_INT32_T, (rank + 2) % 3, 7, WORLD, IGNORE); // floats
        MPI_Wait(&request, IGNORE);
    }
}

// The receives complete in another order than they match, and the second takes half a struct.
static void fields(void) {
    MPI_Datatype pair, members[] = {MPI_INT, MPI_FLOAT};
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, members, &pair);
    MPI_Type_commit(&pair);
    if (rank == 0) {
        MPI_Send(a, 2, MPI_DOUBLE, 1, 1, WORLD);
        MPI_Send(a, wrong ? 2 : 1, MPI_INT, 1, 1, WORLD); // no struct
        MPI_Send(a, 8, MPI_PACKED, 1, 1, WORLD);
    } else if (rank == 1) {
        MPI_Request requests[2];
        MPI_Irecv(a, 2, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
        MPI_Irecv(b, 2, pair, 0, 1, WORLD, &requests[1]); // a struct
        MPI_Wait(&requests[1], IGNORE);
        MPI_Wait(&requests[0], IGNORE);
        MPI_Recv(b, 1, pair, 0, 1, WORLD, IGNORE);
    }
    MPI_Type_free(&pair);
}

static void probed(void) {
    MPI_Message message;
    if (rank == 0)
        MPI_Send(a, 2, MPI_INT, 1, 0, WORLD);
    if (rank == 1) {
        MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
        MPI_Mrecv(b, 2, wrong ? MPI_UNSIGNED : MPI_INT, &message, IGNORE); // probed
    }
}

static void length(void) {
    if (rank == 0)
        MPI_Send(a, wrong ? 5 : 3, MPI_INT, 1, 0, WORLD); // too long
    if (rank == 1)
        MPI_Recv(b, 4, MPI_INT, 0, 0, WORLD, IGNORE); // too short
}

static void persistent(void) {
    MPI_Request requests[2];
    MPI_Send_init(a, 2, MPI_INT, (rank + 1) % 3, 0, WORLD, &requests[0]); // persistent
    MPI_Recv_init(b, 2, MPI_INT, (rank + 2) % 3, 0, WORLD, &requests[1]);
    EACH(round, 3) {
        a[0]++;
        MPI_Startall(2, requests);
        a[1] += wrong && round == 2;
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    EACH(i, 2) MPI_Request_free(&requests[i]);
}

static void partitioned(void) {
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Datatype received = wrong ? MPI_FLOAT : MPI_INT;
    if (rank == 0)
        MPI_Psend_init(a, 2, 4, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else if (rank == 1)
        MPI_Precv_init(b, 4, 2, received, 0, 0, WORLD, MPI_INFO_NULL, &request); // partitioned
    else
        return;
    MPI_Start(&request);
    EACH(i, rank == 0 ? 2 : 0) {
        a[4 * i]++;
        MPI_Pready(i, request);
    }
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
#endif
}

static void changed(void) {
    MPI_Request request;
    MPI_Datatype even;
    MPI_Type_vector(4, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    MPI_Isend(a, 1, even, (rank + 1) % 3, 0, WORLD, &request); // changed
    MPI_Type_free(&even);
    a[wrong ? 2 : 3]++;
    MPI_Recv(b, 4, MPI_INT, (rank + 2) % 3, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

static void overlap(void) {
    MPI_Request requests[2];
    MPI_Datatype even;
    MPI_Type_vector(4, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    MPI_Irecv(b, 1, even, rank, 0, WORLD, &requests[0]);                   // first receive
    MPI_Irecv(b + (wrong ? 6 : 1), 1, even, rank, 0, WORLD, &requests[1]); // second receive
    EACH(i, 2) MPI_Send(a, 4, MPI_INT, rank, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&even);
}

// The answer cannot come before the question has left its buffer. The wrong twin has it come first.
static void answer(void) {
    MPI_Request request;
    if (rank == 0)
        MPI_Irecv(a, 1, MPI_INT, 1, 0, WORLD, &request); // the answer
    if (rank == 1 && wrong)
        MPI_Ssend(a, 1, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Send(a, 1, MPI_INT, 1, 0, WORLD); // the question
        MPI_Wait(&request, IGNORE);
    } else if (rank == 1) {
        MPI_Recv(b, sizeof(int), MPI_CHAR, 0, 0, WORLD, IGNORE);
        if (!wrong)
            MPI_Send(b, 1, MPI_INT, 0, 0, WORLD);
    }
}

static void buffering(void) {
    EACH(round, 100) {
        if (rank == 0 && !wrong)
            MPI_Recv(b, 1, MPI_INT, 2, 3, WORLD, IGNORE);
        MPI_Send(a, 1, MPI_INT, (rank + 1) % 3, 3, WORLD); // sends first
        if (rank != 0 || wrong)
            MPI_Recv(b, 1, MPI_INT, (rank + 2) % 3, 3, WORLD, IGNORE); // receives later
    }
}

static void deadlock(void) {
    if (rank == 0)
        MPI_Send(a, 1, MPI_INT, 1, wrong, WORLD);
    if (rank == 1)
        MPI_Recv(b, 1, MPI_INT, 0, 0, WORLD, IGNORE); // waits for ever
}

static void call(void) {
    if (rank == 2 && wrong)
        MPI_Reduce(a, b, 1, MPI_INT, MPI_SUM, 0, WORLD); // a reduce
    else
        MPI_Bcast(a, 1, MPI_INT, 0, WORLD); // a broadcast
}

static void constructor(void) {
    MPI_Comm copy;
    if (rank == 0 && wrong)
        MPI_Barrier(WORLD);
    MPI_Comm_dup(WORLD, &copy); // a constructor
    MPI_Comm_free(&copy);
}

static void root(void) {
    MPI_Bcast(a, 1, MPI_INT, wrong && rank == 2, WORLD); // roots
}

static void operation(void) {
    MPI_Request request;
    MPI_Op op = wrong && rank == 1 ? MPI_MAX : MPI_SUM;
    MPI_Iallreduce(MPI_IN_PLACE, a, 1, MPI_INT, op, WORLD, &request); // operations
    MPI_Wait(&request, IGNORE);
}

static void counts(void) {
    int sent[] = {1, 1, 1}, expected[] = {1, 1 + (wrong && rank == 2), 1}, at[] = {0, 4, 8};
    MPI_Alltoallv(a, sent, at, MPI_INT, b, expected, at, MPI_INT, WORLD); // counts
}

static void gathered(void) {
    MPI_Datatype sent = wrong && rank == 2 ? MPI_FLOAT : MPI_INT;
    MPI_Gather(rank == 0 ? MPI_IN_PLACE : a, 2, sent, b, 1, MPI_2INT, 0, WORLD); // gathered
}

static void groups(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &inter);
    int from = (int[]){1, MPI_PROC_NULL, MPI_ROOT}[rank];
    MPI_Bcast(a, 1, wrong && rank == 0 ? MPI_FLOAT : MPI_INT, from, inter); // two groups
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static MPI_Win window(void) {
    static int memory[16];
    MPI_Win win;
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    return win;
}

static void fence(void) {
    MPI_Win win = window();
    EACH(epoch, 3) {
        MPI_Win_fence(0, win);
        MPI_Accumulate(a, 1, MPI_INT, 0, 8, 1, MPI_INT, MPI_SUM, win);
        if (rank == 1)
            MPI_Put(a, 2, MPI_INT, 0, epoch, 2, MPI_INT, win); // a put
        if (rank == 2)
            MPI_Get(b, 1, MPI_INT, 0, epoch + 2 - wrong, 1, MPI_INT, win); // a get
    }
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

// The correct twin exposes the window to one origin after the other.
static void exposure(void) {
    MPI_Win win = window();
    MPI_Group world, others;
    MPI_Comm_group(WORLD, &world);
    EACH(turn, rank == 0 && !wrong ? 2 : 1) {
        MPI_Group_incl(world, 1 + (rank == 0 && wrong), (int[]){rank ? 0 : 1 + turn, 2}, &others);
        if (rank == 0) {
            MPI_Win_post(others, 0, win);
            MPI_Win_wait(win);
        } else {
            MPI_Win_start(others, 0, win);
            MPI_Put(a, 1, MPI_INT, 0, 0, 1, MPI_INT, win); // exposed
            MPI_Win_complete(win);
        }
        MPI_Group_free(&others);
    }
    MPI_Group_free(&world);
    MPI_Win_free(&win);
}

static void locked(void) {
    MPI_Win win = window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win); // not flushed
    if (!wrong)
        MPI_Win_flush(0, win);
    MPI_Get(b, 1, MPI_INT, 0, 0, 1, MPI_INT, win); // read back
    MPI_Win_unlock(0, win);
    require(wrong || b[0] == rank);
    MPI_Win_free(&win);
}

static void origin(void) {
    MPI_Win win = window();
    MPI_Win_fence(0, win);
    MPI_Get(b, 2, MPI_INT, (rank + 1) % 3, 0, 2, MPI_INT, win);                  // fetched
    MPI_Put(a, 1, MPI_INT, 0, 4 + rank, 1, wrong ? MPI_FLOAT : MPI_INT, win); // other types
    b[wrong ? 1 : 2] = -5;
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void request(void) {
    static int received;
    MPI_Request pending;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &pending); // left pending
    if (!wrong) {
        MPI_Cancel(&pending);
        MPI_Wait(&pending, IGNORE);
    }
}

static void message(void) {
    MPI_Request sent;
    MPI_Isend(a, 1, MPI_INT, (rank + 1) % 3, 98, WORLD, &sent); // not received
    MPI_Request_free(&sent);
    if (!wrong)
        MPI_Recv(b, 1, MPI_INT, MPI_ANY_SOURCE, 98, WORLD, IGNORE);
}

static void leak(void) {
    EACH(i, 2) {
        MPI_Comm copy;
        MPI_Comm_dup(WORLD, &copy); // leaked
        if (!wrong)
            MPI_Comm_free(&copy);
    }
}

// These have no wrong twin. A cancelled send must not be taken for the next with its tag.
static void cancelled(void) {
    MPI_Request sent;
    MPI_Status status;
    int is_cancelled;
    MPI_Issend(a, 1, MPI_FLOAT, (rank + 1) % 3, 97, WORLD, &sent);
    MPI_Cancel(&sent);
    MPI_Wait(&sent, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    require(is_cancelled);
    MPI_Barrier(WORLD);
    MPI_Sendrecv_replace(a, 1, MPI_INT, (rank + 1) % 3, 97, (rank + 2) % 3, 97, WORLD, IGNORE);
}

static void *exchange(void *tag) {
    EACH(round, 200) {
        int sent = round, received, own = *(int *)tag;
        MPI_Datatype each = round % 2 ? MPI_INT : MPI_FLOAT;
        MPI_Sendrecv(&sent, 1, each, (rank + 1) % 3, own, &received, 1, each, MPI_ANY_SOURCE, own,
                     WORLD, IGNORE);
        require(received == round);
    }
    return NULL;
}

static void threads(void) {
    pthread_t other;
    int tags[] = {0, 1};
    pthread_create(&other, NULL, exchange, &tags[0]);
    exchange(&tags[1]);
    pthread_join(other, NULL);
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(type),     CASE(fields),      CASE(probed),    CASE(length),
                 CASE(persistent), CASE(partitioned), CASE(changed),   CASE(overlap),
                 CASE(buffering), CASE(deadlock),    CASE(call),      CASE(constructor),
                 CASE(root),     CASE(operation),   CASE(counts),    CASE(gathered),
                 CASE(groups),   CASE(fence),       CASE(exposure),  CASE(locked),
                 CASE(origin),   CASE(cancelled),   CASE(threads),   CASE(leak),
                 CASE(answer),   CASE(request),     CASE(message)};
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    EACH(i, (int)(sizeof cases / sizeof *cases)) {
        wrong = 0;
        for (int word = 1; word < argc; word++)
            wrong |= strcmp(argv[word], cases[i].name) == 0;
        cases[i].run();
        MPI_Barrier(WORLD);
    }
    MPI_Finalize();
    if (rank == 0)
        puts("finished");
    return 0;
}
