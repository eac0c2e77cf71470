// What the point-to-point tests share.
#ifndef P2P_H
#define P2P_H

#include <unistd.h>

#include "../check.h"

#define WORLD MPI_COMM_WORLD

// A size for each way that a message can travel: empty, in one cache line, in one frame, in
// several frames, and on request.
static const int PROTOCOL_SIZES[] = {0, 1, 24, 1000, 20001, 70003, 600005};
enum { PROTOCOLS = LENGTH(PROTOCOL_SIZES), LARGEST_PROTOCOL_SIZE = 600005 };

// Kept for signals, apart from the tags of the messages under test.
enum { SIGNAL_TAG = 32767 };

static inline void signal_to(int rank) { MPI_Send(NULL, 0, MPI_BYTE, rank, SIGNAL_TAG, WORLD); }

static inline void await_signal_from(int rank) {
    MPI_Recv(NULL, 0, MPI_BYTE, rank, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
}

// Signals that do not pass through MPI. The ranks share their folder, in the lab too.
static inline void leave_mark(int number) {
    char name[32];
    snprintf(name, sizeof name, "mark%d", number);
    FILE *file = fopen(name, "w");
    CHECK(file != NULL);
    fclose(file);
}

static inline void await_mark(int number) {
    char name[32];
    snprintf(name, sizeof name, "mark%d", number);
    while (access(name, F_OK) != 0) usleep(in_lab() ? 5000 : 50);
}

static inline void *new_pattern(size_t bytes, uint64_t seed) {
    void *buffer = allocate(bytes);
    fill_pattern(buffer, bytes, seed);
    return buffer;
}

static inline int bytes_in(const MPI_Status *status) {
    int bytes = -1;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    return bytes;
}

#define CHECK_STATUS(status, source, tag, bytes)                                                   \
    do {                                                                                           \
        CHECK_EQ((status).MPI_SOURCE, source);                                                     \
        CHECK_EQ((status).MPI_TAG, tag);                                                           \
        CHECK_EQ(bytes_in(&(status)), bytes);                                                      \
    } while (0)

// Bytes around a receive buffer, which no receive may change.
enum { FENCE = 64, FENCE_BYTE = 0xa5 };

static inline int is_fence(const void *memory) {
    const unsigned char *bytes = memory;
    for (int i = 0; i < FENCE; i++)
        if (bytes[i] != FENCE_BYTE) return 0;
    return 1;
}

// Whether the receive is posted before its message arrives, or after.
enum arrival { EXPECTED, UNEXPECTED };

static inline void send_when(enum arrival arrival, const void *buffer, int count, MPI_Datatype type,
                             int to) {
    if (arrival == EXPECTED) await_signal_from(to);
    // Long messages take one way from a blocking send, and another from a nonblocking one.
    static int sends;
    MPI_Request request = MPI_REQUEST_NULL;
    if (sends++ % 3 == 0) MPI_Send(buffer, count, type, to, 0, WORLD);
    else MPI_Isend(buffer, count, type, to, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static inline int receive_when(enum arrival arrival, void *buffer, int count, MPI_Datatype type,
                               int from, MPI_Status *status) {
    if (arrival == UNEXPECTED) {
        MPI_Probe(from, 0, WORLD, MPI_STATUS_IGNORE);
        return MPI_Recv(buffer, count, type, from, 0, WORLD, status);
    }
    MPI_Request request;
    MPI_Irecv(buffer, count, type, from, 0, WORLD, &request);
    signal_to(from);
    return MPI_Wait(&request, status);
}

static inline void send_pattern(int bytes, int to, int tag, uint64_t seed) {
    void *buffer = new_pattern(bytes, seed);
    MPI_Send(buffer, bytes, MPI_BYTE, to, tag, WORLD);
    free(buffer);
}

static inline void receive_pattern(int bytes, int from, int tag, uint64_t seed) {
    MPI_Status status;
    void *buffer = allocate(bytes);
    MPI_Recv(buffer, bytes, MPI_BYTE, from, tag, WORLD, &status);
    CHECK_STATUS(status, from, tag, bytes);
    CHECK_PATTERN(buffer, bytes, seed);
    free(buffer);
}

// Nonblocking sends, with the buffers that they use.
struct outbox {
    int count;
    MPI_Request *requests;
    void **buffers;
};

static inline struct outbox outbox_for(int sends) {
    return (struct outbox){0, allocate(sends * sizeof(MPI_Request)),
                           allocate(sends * sizeof(void *))};
}

static inline void post_pattern(struct outbox *outbox, int bytes, int to, int tag, uint64_t seed) {
    int slot = outbox->count++;
    outbox->buffers[slot] = new_pattern(bytes, seed);
    MPI_Isend(outbox->buffers[slot], bytes, MPI_BYTE, to, tag, WORLD, &outbox->requests[slot]);
}

static inline void finish_sends(struct outbox *outbox) {
    MPI_Waitall(outbox->count, outbox->requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < outbox->count; i++) free(outbox->buffers[i]);
    free(outbox->buffers);
    free(outbox->requests);
}

#endif
