// MPI_ANY_SOURCE and MPI_ANY_TAG match in the standard's order: the oldest receive that fits a
// message, and the oldest message that fits a receive.
// @ranks 3 2 5 64
// @on shm tcp mixed rxe siw
#include "p2p.h"

struct pattern {
    int any_source, any_tag;
};

static const struct pattern PATTERNS[] = {{0, 0}, {1, 0}, {0, 1}, {1, 1}};
enum { KINDS = LENGTH(PATTERNS), ORDERS = KINDS * KINDS * KINDS, TAG = 7 };

// Three receives that all fit, in every order of the four kinds, take three messages in order.
static void oldest_first(enum arrival arrival, int sender, MPI_Comm comm) {
    for (int order = 0; order < ORDERS; order++) {
        int values[3] = {order, order + 100, order + 200}, received[3] = {-1, -1, -1};
        MPI_Request requests[3];
        if (world_rank == sender) {
            if (arrival == EXPECTED) await_signal_from(0);
            for (int i = 0; i < 3; i++)
                MPI_Isend(&values[i], 1, MPI_INT, 0, TAG, comm, &requests[i]);
            if (arrival == UNEXPECTED) signal_to(0);
            MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        } else if (world_rank == 0) {
            MPI_Status statuses[3];
            if (arrival == UNEXPECTED) await_signal_from(sender);
            for (int i = 0, rest = order; i < 3; i++, rest /= KINDS) {
                struct pattern pattern = PATTERNS[rest % KINDS];
                MPI_Irecv(&received[i], 1, MPI_INT, pattern.any_source ? MPI_ANY_SOURCE : sender,
                          pattern.any_tag ? MPI_ANY_TAG : TAG, comm, &requests[i]);
            }
            if (arrival == EXPECTED) signal_to(sender);
            MPI_Waitall(3, requests, statuses);
            for (int i = 0; i < 3; i++) {
                CHECK_STATUS(statuses[i], sender, TAG, sizeof(int));
                CHECK_EQ(received[i], values[i]);
            }
        }
    }
}

// A wildcard receive sees neither another communicator's messages nor a collective's.
static void stays_in_its_communicator(MPI_Comm comm) {
    int received = -1, done = 1, sum = 0;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    MPI_Sendrecv(&done, 1, MPI_INT, next, TAG, &sum, 1, MPI_INT, previous, TAG, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Allreduce(&done, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(comm);
    MPI_Send(&world_rank, 1, MPI_INT, next, TAG, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(received, previous);
}

// With every rank sending at once, each one's messages still come in order and whole.
static void from_everyone(void) {
    if (world_rank != 0) {
        for (int i = 0; i < PROTOCOLS; i++) send_pattern(PROTOCOL_SIZES[i], 0, i, world_rank + i);
        return;
    }
    int *next_of = allocate(world_size * sizeof(int));
    char *buffer = allocate(LARGEST_PROTOCOL_SIZE);
    for (int left = (world_size - 1) * PROTOCOLS; left > 0; left--) {
        MPI_Status status;
        MPI_Recv(buffer, LARGEST_PROTOCOL_SIZE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                 &status);
        int source = status.MPI_SOURCE;
        CHECK(source > 0 && source < world_size && next_of[source] < PROTOCOLS);
        int i = next_of[source]++;
        CHECK_STATUS(status, source, i, PROTOCOL_SIZES[i]);
        CHECK_PATTERN(buffer, PROTOCOL_SIZES[i], source + i);
    }
    free(buffer);
    free(next_of);
}

int main(void) {
    test_start();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    oldest_first(EXPECTED, world_size - 1, comm);
    oldest_first(UNEXPECTED, world_size - 1, comm);
    MPI_Barrier(WORLD);
    stays_in_its_communicator(comm);
    from_everyone();
    MPI_Comm_free(&comm);
    return test_finish();
}
