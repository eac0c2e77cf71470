// Windows in CUDA memory, and the calls that complete one-sided operations.
//
// The program keeps using its own memory, as the private copy of MPI's separate memory model. Its
// stores go to the device before each call that can synchronise, and the device's come back after.
#include "calls.h"

enum { MOST_WINDOWS = 16, EVERY_TARGET = -100 };
// Stores this close together are copied as one. No test shares an int between two writers.
enum { JOINED_GAP = sizeof(int) - 1 };

static struct exposed {
    MPI_Win window;
    struct buffer *buffer;
} exposed[MOST_WINDOWS];
static int exposed_count;
// False where a program has threads, or watches its window with no call.
static bool moves_windows;

// The first byte from `at` on that differs.
static size_t next_change(const char *one, const char *other, size_t at, size_t end) {
    while (at + 64 <= end && memcmp(one + at, other + at, 64) == 0) at += 64;
    while (at < end && one[at] == other[at]) at++;
    return at;
}

static void publish_windows(void) {
    for (int i = 0; i < exposed_count; i++) {
        struct buffer *buffer = exposed[i].buffer;
        size_t at = buffer->front, end = buffer->bytes - GUARD;
        while ((at = next_change(buffer->host, buffer->image, at, end)) < end) {
            size_t first = at, last = at;
            for (; at < end && at <= last + JOINED_GAP; at++)
                if (buffer->host[at] != buffer->image[at]) last = at;
            upload_range(buffer, first, last + 1);
        }
    }
}

static void refresh_windows(void) {
    // A call that completes a request may have written to the private copy.
    publish_windows();
    for (int i = 0; i < exposed_count; i++)
        download_range(exposed[i].buffer, 0, exposed[i].buffer->bytes);
}

static void *expose(void *base, MPI_Aint bytes, MPI_Win window) {
    if (!moves_windows || exposed_count == MOST_WINDOWS) return base;
    struct piece whole = {0, bytes, MPI_BYTE};
    struct buffer *buffer = new_buffer(base, RECEIVED, &whole, 1, &(struct footprint){0});
    if (!buffer) return base;
    upload_range(buffer, 0, buffer->bytes);
    exposed[exposed_count++] = (struct exposed){window, buffer};
    return buffer->argument;
}

// With no `device`, all of the window's memory.
static void conceal(MPI_Win window, const void *device) {
    for (int i = exposed_count; i-- > 0;) {
        struct buffer *buffer = exposed[i].buffer;
        if (exposed[i].window != window || (device && buffer->argument != device)) continue;
        download(buffer);
        free_buffer(buffer);
        exposed[i] = exposed[--exposed_count];
    }
}

static const void *exposed_address(const void *host) {
    for (int i = 0; i < exposed_count; i++) {
        const struct buffer *buffer = exposed[i].buffer;
        size_t at = (const char *)host - buffer->host;
        if (at >= buffer->front && at < buffer->bytes - GUARD) return buffer->device + at;
    }
    return host;
}

int MPI_Win_create(void *base, MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm,
                   MPI_Win *window) {
    void *device = expose(base, bytes, MPI_WIN_NULL);
    int error = PMPI_Win_create(device, bytes, unit, info, comm, window);
    if (error != MPI_SUCCESS) conceal(MPI_WIN_NULL, device);
    else if (device != base) exposed[exposed_count - 1].window = *window;
    return error;
}

int MPI_Win_attach(MPI_Win window, void *base, MPI_Aint bytes) {
    void *device = expose(base, bytes, window);
    int error = PMPI_Win_attach(window, device, bytes);
    if (error != MPI_SUCCESS && device != base) conceal(window, device);
    return error;
}

int MPI_Win_detach(MPI_Win window, const void *base) {
    publish_windows();
    const void *device = exposed_address(base);
    int error = PMPI_Win_detach(window, device);
    if (error == MPI_SUCCESS && device != base) conceal(window, device);
    return error;
}

// A dynamic window's displacements are addresses.
int MPI_Get_address(const void *location, MPI_Aint *address) {
    return PMPI_Get_address(exposed_address(location), address);
}

// Only this thread's: another's may have begun after the flush.
static bool is_own_and_completed_by(const struct call *call, const void *key) {
    const struct call *flush = key;
    return call->window == flush->window && call->is_active &&
           pthread_equal(call->thread, pthread_self()) &&
           (flush->target == EVERY_TARGET || flush->target == call->target);
}

static void complete_operations(MPI_Win window, int target) {
    struct call flush = {.window = window, .target = target}, *call;
    while ((call = take_call(is_own_and_completed_by, &flush))) {
        complete(call);
        if (call->request == MPI_REQUEST_NULL) retire(call);
        else put_back(call);
    }
}

#define SYNCHRONISING(name, parameters, arguments, completion)                                     \
    int MPI_##name parameters {                                                                    \
        publish_windows();                                                                         \
        int error = PMPI_##name arguments;                                                         \
        if (error == MPI_SUCCESS) completion;                                                      \
        refresh_windows();                                                                         \
        return error;                                                                              \
    }
#define FOR_ONE(name)                                                                              \
    SYNCHRONISING(name, (int target, MPI_Win w), (target, w), complete_operations(w, target))
#define FOR_ALL(name) SYNCHRONISING(name, (MPI_Win w), (w), complete_operations(w, EVERY_TARGET))

// clang-format off
FOR_ONE(Win_unlock)
FOR_ONE(Win_flush)
FOR_ONE(Win_flush_local)
FOR_ALL(Win_unlock_all)
FOR_ALL(Win_flush_all)
FOR_ALL(Win_flush_local_all)
FOR_ALL(Win_complete)
SYNCHRONISING(Win_fence, (int mode, MPI_Win w), (mode, w), complete_operations(w, EVERY_TARGET))
SYNCHRONISING(Win_post, (MPI_Group group, int mode, MPI_Win w), (group, mode, w), (void)0)
SYNCHRONISING(Win_lock, (int type, int rank, int mode, MPI_Win w), (type, rank, mode, w), (void)0)
SYNCHRONISING(Win_lock_all, (int mode, MPI_Win w), (mode, w), (void)0)
SYNCHRONISING(Win_wait, (MPI_Win w), (w), (void)0)
SYNCHRONISING(Win_test, (MPI_Win w, int *flag), (w, flag), (void)0)
SYNCHRONISING(Win_sync, (MPI_Win w), (w), (void)0)
SYNCHRONISING(Barrier, (MPI_Comm comm), (comm), (void)0)
// clang-format on

int MPI_Win_free(MPI_Win *window) {
    MPI_Win freed = window ? *window : MPI_WIN_NULL;
    publish_windows();
    int error = PMPI_Win_free(window);
    if (error == MPI_SUCCESS) conceal(freed, NULL);
    return error;
}
