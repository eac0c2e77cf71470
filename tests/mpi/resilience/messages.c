// Every kind of send, receive and probe ends when its peer dies, and the others' messages go on.
// @ranks 4
// @timeout 15
// @deaths 1
// @on shm tcp mixed in-memory ofi-efa ofi-cxi
// @args 0
// @args 3
#include "deaths.h"

#define WORLD MPI_COMM_WORLD
#define FAILS(call) CHECK_ERROR(call, MPIX_ERR_PROC_FAILED)

static const int SIZES[] = {0, 8, 4000, 70000, 3 << 20};
enum { LONGEST = 3 << 20, MOST = 64, UNANSWERED = 1, PARTS = 4 };

static int victim, count;
static char *out, *in;
static MPI_Request pending[MOST];
static int must_fail[MOST];

static MPI_Request *next_request(int fails) {
    must_fail[count] = fails;
    return &pending[count++];
}

// The victim receives none of these, and sends nothing. A send that needs no answer may succeed.
static void start_everything(MPI_Datatype strided) {
    for (int i = 0; i < LENGTH(SIZES); i++) {
        int size = SIZES[i], is_long = size == LONGEST;
        MPI_Isend(out, size, MPI_BYTE, victim, UNANSWERED, WORLD, next_request(is_long));
        MPI_Issend(out, size, MPI_BYTE, victim, UNANSWERED, WORLD, next_request(1));
        MPI_Ibsend(out, size, MPI_BYTE, victim, UNANSWERED, WORLD, next_request(0));
        MPI_Irecv(allocate(size), size, MPI_BYTE, victim, UNANSWERED, WORLD, next_request(1));
    }
    MPI_Isend(out, 1, strided, victim, UNANSWERED, WORLD, next_request(1));
    MPI_Irecv(NULL, 0, MPI_BYTE, victim, MPI_ANY_TAG, WORLD, next_request(1));
    MPI_Isendrecv(out, 8, MPI_BYTE, victim, UNANSWERED, allocate(8), 8, MPI_BYTE, victim,
                  UNANSWERED, WORLD, next_request(1));
}

static void end_everything(void) {
    for (int i = 0; i < count; i++) {
        int code = MPI_Wait(&pending[i], MPI_STATUS_IGNORE);
        CHECK_MSG(code == MPIX_ERR_PROC_FAILED || (code == MPI_SUCCESS && !must_fail[i]),
                  "request %d gave %d", i, code);
        CHECK(pending[i] == MPI_REQUEST_NULL);
    }
}

static void later_calls_fail(void) {
    static __typeof__(MPI_Send) *const sends[] = {MPI_Send, MPI_Ssend, MPI_Rsend};
    static __typeof__(MPI_Isend) *const isends[] = {MPI_Isend, MPI_Issend, MPI_Irsend};
    MPI_Status *none = MPI_STATUS_IGNORE;
    MPI_Request request;
    for (int i = 0; i < LENGTH(SIZES); i++) {
        for (int mode = 0; mode < LENGTH(sends); mode++) {
            FAILS(sends[mode](out, SIZES[i], MPI_BYTE, victim, 0, WORLD));
            // ULFM has a nonblocking call report at its end.
            CHECK_EQ(isends[mode](out, SIZES[i], MPI_BYTE, victim, 0, WORLD, &request), 0);
            FAILS(MPI_Wait(&request, none));
        }
        FAILS(MPI_Recv(in, SIZES[i], MPI_BYTE, victim, 0, WORLD, none));
        FAILS(MPI_Sendrecv(out, SIZES[i], MPI_BYTE, victim, 0, in, SIZES[i], MPI_BYTE, victim, 0,
                           WORLD, none));
        FAILS(MPI_Sendrecv_replace(in, SIZES[i], MPI_BYTE, victim, 0, victim, 0, WORLD, none));
    }
    int flag;
    MPI_Message message;
    FAILS(MPI_Probe(victim, 0, WORLD, none));
    FAILS(MPI_Iprobe(victim, 0, WORLD, &flag, none));
    FAILS(MPI_Mprobe(victim, 0, WORLD, &message, none));
    FAILS(MPI_Improbe(victim, 0, WORLD, &flag, &message, none));
}

static void make_persistent(MPI_Request requests[4]) {
    MPI_Ssend_init(out, 8, MPI_BYTE, victim, UNANSWERED, WORLD, &requests[0]);
    MPI_Recv_init(allocate(8), 8, MPI_BYTE, victim, UNANSWERED, WORLD, &requests[1]);
    MPI_Psend_init(out, PARTS, LONGEST / PARTS, MPI_BYTE, victim, 0, WORLD, MPI_INFO_NULL,
                   &requests[2]);
    MPI_Precv_init(allocate(PARTS), PARTS, 1, MPI_BYTE, victim, 0, WORLD, MPI_INFO_NULL,
                   &requests[3]);
}

static void start_persistent(MPI_Request requests[4]) {
    CHECK_EQ(MPI_Startall(4, requests), MPI_SUCCESS);
    CHECK_EQ(MPI_Pready_range(0, PARTS - 1, requests[2]), MPI_SUCCESS);
}

static void end_persistent(MPI_Request requests[4]) {
    for (int i = 0; i < 4; i++) {
        CHECK_MSG(MPI_Wait(&requests[i], MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED,
                  "persistent request %d did not fail", i);
        CHECK(requests[i] != MPI_REQUEST_NULL);
    }
}

static int survivor(int step) {
    int rank = (world_rank + step + world_size) % world_size;
    return rank == victim ? (rank + step + world_size) % world_size : rank;
}

// MPI_Waitall does not wait for the living once a request has failed, since they may be recovering.
static void waitall_gives_up(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(NULL, 0, MPI_BYTE, survivor(-1), 7, WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_BYTE, victim, 7, WORLD, &requests[1]);
    CHECK_EQ(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
    FAILS(statuses[1].MPI_ERROR);
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, survivor(-1), 8, NULL, 0, MPI_BYTE, survivor(1), 8, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, survivor(1), 7, WORLD);
    CHECK_EQ(MPI_Waitall(2, requests, statuses), MPI_SUCCESS);
}

static void survivors_go_on(void) {
    for (int i = 0; i < LENGTH(SIZES); i++) {
        fill_pattern(out, SIZES[i], world_rank + i);
        CHECK_EQ(MPI_Sendrecv(out, SIZES[i], MPI_BYTE, survivor(1), 9, in, SIZES[i], MPI_BYTE,
                              survivor(-1), 9, WORLD, MPI_STATUS_IGNORE),
                 MPI_SUCCESS);
        CHECK_PATTERN(in, SIZES[i], survivor(-1) + i);
    }
}

int main(int argc, char **argv) {
    MPI_Request persistent[4], unfinished;
    MPI_Message claimed;
    MPI_Datatype strided;
    int attached = 2 * LONGEST;
    void *buffer = allocate(attached);
    mortal_start();
    victim = argc > 1 ? atoi(argv[1]) : 0;
    out = allocate(LONGEST), in = allocate(LONGEST);
    MPI_Type_vector(LONGEST / 16, 8, 16, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    MPI_Buffer_attach(buffer, attached);

    fill_pattern(out, LONGEST, 5);
    if (world_rank == victim) {
        for (int rank = 0; rank < world_size; rank++) {
            if (rank == victim) continue;
            MPI_Isend(out, LONGEST, MPI_BYTE, rank, 3, WORLD, &unfinished);
        }
    } else {
        MPI_Mprobe(victim, 3, WORLD, &claimed, MPI_STATUS_IGNORE);
        make_persistent(persistent);
        start_persistent(persistent);
        start_everything(strided);
    }
    die_after(victim, 20);

    // Each survivor waits in another call when the victim dies.
    if (world_rank % 3 == 0) FAILS(MPI_Ssend(out, 8, MPI_BYTE, victim, 0, WORLD));
    else if (world_rank % 3 == 1) FAILS(MPI_Send(out, LONGEST, MPI_BYTE, victim, 0, WORLD));
    else FAILS(MPI_Probe(victim, 0, WORLD, MPI_STATUS_IGNORE));
    end_everything();
    end_persistent(persistent);
    start_persistent(persistent);
    FAILS(MPI_Parrived(persistent[3], 0, &(int){0}));
    end_persistent(persistent);
    for (int i = 0; i < 4; i++) CHECK_EQ(MPI_Request_free(&persistent[i]), MPI_SUCCESS);
    // Its data died with the sender.
    FAILS(MPI_Mrecv(in, LONGEST, MPI_BYTE, &claimed, MPI_STATUS_IGNORE));
    later_calls_fail();
    MPI_Buffer_detach(&buffer, &attached);
    MPI_Type_free(&strided);

    waitall_gives_up();
    survivors_go_on();
    return survivor_finish();
}
