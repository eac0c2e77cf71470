// The buffers of a call, from its start until it is complete.
#ifndef CALLS_H
#define CALLS_H

#include "buffers.h"

struct call {
    // MPI_Compare_and_swap has three.
    struct buffer *buffers[3];
    int count;
    // Where the program has them, whether or not they were moved.
    struct footprint addresses[RECEIVED + 1];
    bool is_active, is_persistent;
    // What can complete it. The request is null, or the window, or the file.
    MPI_Request request;
    MPI_Win window;
    int target;
    pthread_t thread;
    MPI_File file;
    size_t partition_bytes;
    struct call *next;
};

// A thread takes a call off this list before it completes the request, whose handle may recur.
static struct call *pending;
static pthread_mutex_t pending_lock = PTHREAD_MUTEX_INITIALIZER;

static void publish_windows(void);
static void refresh_windows(void);

static struct call new_call(void) {
    return (struct call){
        .request = MPI_REQUEST_NULL, .window = MPI_WIN_NULL, .file = MPI_FILE_NULL};
}

// Gives the address that stands for `host`.
static void *move_pieces(struct call *call, const void *host, enum use use,
                         const struct piece *pieces, int count) {
    struct buffer *buffer = new_buffer(host, use, pieces, count, &call->addresses[use]);
    if (!buffer) return (void *)host;
    call->buffers[call->count++] = buffer;
    return buffer->argument;
}

static void *move(struct call *call, const void *host, enum use use, MPI_Count count,
                  MPI_Datatype type) {
    return move_pieces(call, host, use, &(struct piece){0, count, type}, 1);
}

// Buffers that overlap are an error, which Weft has to see. So they are not moved after all.
static bool undo_if_aliased(struct call *call) {
    struct footprint sent = call->addresses[SENT], received = call->addresses[RECEIVED];
    if (sent.low >= received.high || received.low >= sent.high) return false;
    while (call->count) free_buffer(call->buffers[--call->count]);
    return true;
}

static void start(struct call *call) {
    for (int i = 0; i < call->count; i++) {
        struct buffer *buffer = call->buffers[i];
        if (!call->partition_bytes) upload(buffer);
        // Partitions to send are stale until they are ready.
        else if (buffer->use == SENT) copy_now(buffer->device, buffer->image, buffer->bytes);
        else upload_range(buffer, 0, buffer->bytes);
    }
    call->is_active = true;
}

static void complete(struct call *call) {
    for (int i = 0; call->is_active && i < call->count; i++) download(call->buffers[i]);
    call->is_active = false;
}

static void finish(struct call *call) {
    complete(call);
    for (int i = 0; i < call->count; i++) free_buffer(call->buffers[i]);
}

static void put_back(struct call *call) {
    pthread_mutex_lock(&pending_lock);
    call->next = pending;
    pending = call;
    pthread_mutex_unlock(&pending_lock);
}

// For a call that has returned, and is not complete.
static int keep(struct call *call, int error) {
    if (error != MPI_SUCCESS) finish(call);
    else if (call->count) put_back(memcpy(allocate(sizeof *call), call, sizeof *call));
    return error;
}

static struct call *take_call(bool (*matches)(const struct call *, const void *), const void *key) {
    pthread_mutex_lock(&pending_lock);
    struct call **link = &pending;
    while (*link && !matches(*link, key)) link = &(*link)->next;
    struct call *call = *link;
    if (call) *link = call->next;
    pthread_mutex_unlock(&pending_lock);
    return call;
}

static bool has_request(const struct call *call, const void *request) {
    return call->request == *(const MPI_Request *)request;
}

static struct call *take_request(const MPI_Request *request) {
    return request && *request != MPI_REQUEST_NULL ? take_call(has_request, request) : NULL;
}

static void retire(struct call *call) {
    finish(call);
    free(call);
}

// Each macro defines one function. `moves` replaces its buffer arguments, with the call in `c`.
#define UNWRAP(...) __VA_ARGS__

#define BLOCKING(name, parameters, arguments, moves)                                               \
    int MPI_##name parameters {                                                                    \
        struct call call = new_call(), *c = &call;                                                 \
        publish_windows();                                                                         \
        moves;                                                                                     \
        start(c);                                                                                  \
        int error = PMPI_##name arguments;                                                         \
        finish(c);                                                                                 \
        refresh_windows();                                                                         \
        return error;                                                                              \
    }

// Completed by what `moves` has named: a window or a file.
#define DEFERRED(name, parameters, arguments, moves)                                               \
    int MPI_##name parameters {                                                                    \
        struct call call = new_call(), *c = &call;                                                 \
        moves;                                                                                     \
        start(c);                                                                                  \
        return keep(c, PMPI_##name arguments);                                                     \
    }

#define WITH_REQUEST(name, parameters, arguments, moves, prepare)                                  \
    int MPI_##name(UNWRAP parameters, MPI_Request *request) {                                      \
        struct call call = new_call(), *c = &call;                                                 \
        moves;                                                                                     \
        prepare;                                                                                   \
        int error = PMPI_##name(UNWRAP arguments, request);                                        \
        if (error == MPI_SUCCESS) c->request = *request;                                           \
        return keep(c, error);                                                                     \
    }

#define NONBLOCKING(name, parameters, arguments, moves)                                            \
    WITH_REQUEST(name, parameters, arguments, moves, (publish_windows(), start(c)))
#define PERSISTENT(name, parameters, arguments, moves)                                             \
    WITH_REQUEST(name, parameters, arguments, moves, c->is_persistent = true)

#endif
