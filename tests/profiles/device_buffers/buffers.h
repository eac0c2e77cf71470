// The copy of one buffer in CUDA memory.
#ifndef BUFFERS_H
#define BUFFERS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../../mpi/gpu/gpu.h"

enum { GUARD = 256, UNTOUCHED = 0xc7, STALE = 0x5e };
// Beyond these, buffers stay on the host. Managed memory is slow on some real hosts.
enum { MOST_BUFFERS = 200, LARGEST_BITS = 28, LARGEST_MANAGED = 64 << 10 };
// Freeing makes the driver finish all its work, which would hide a missing wait. So it is rare.
enum { USES_OF_A_SLOT = 40 };

// Memory of a size that is a power of two.
struct slot {
    enum allocator allocator;
    int bits, uses;
    char *memory;
    struct slot *next;
};

enum use { SENT, RECEIVED };

// Some elements of a buffer.
struct piece {
    MPI_Aint offset;
    MPI_Count count;
    MPI_Datatype type;
};

// Each array begins with a guard, which is followed by the first byte that the call may use.
struct buffer {
    enum use use;
    struct slot *slot;
    char *host, *device;
    size_t front, bytes;
    // What was last copied to or from the device.
    char *image;
    // Which bytes the datatypes cover, or NULL if it is all but the guards.
    char *mask;
    bool is_on_default_stream;
    // What the call is given.
    char *argument;
};

// False before MPI_Init, and on a rank that keeps to the host.
static bool is_moving;
static MPI_Comm quiet_self;
static _Atomic uint64_t draws;
static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot *spare_slots[ALLOCATORS][LARGEST_BITS + 1];
static atomic_int buffers;

static unsigned draw(unsigned below) { return (pattern_word(draws++, 0) >> 8) % below; }

// Other threads than the first have no current context when they reach Weft.
static void enter_context(void) { CU(CtxPushCurrent(gpu_context)); }
static void leave_context(void) { CU(CtxPopCurrent(NULL)); }

static void copy_now(void *to, const void *from, size_t bytes) {
    enter_context();
    gpu_copy(to, from, bytes);
    leave_context();
}

static enum allocator draw_allocator(size_t bytes) {
    static const enum allocator choices[] = {GPU_PLAIN, GPU_PLAIN,  GPU_PLAIN,   GPU_PLAIN,
                                             GPU_PLAIN, GPU_PLAIN,  GPU_POOL,    GPU_MAPPED,
                                             GPU_HOST,  GPU_PINNED, GPU_MANAGED, GPU_HOST};
    enum allocator allocator = choices[draw(LENGTH(choices))];
    return allocator == GPU_MANAGED && bytes > LARGEST_MANAGED ? GPU_POOL : allocator;
}

static struct slot *take_slot(enum allocator allocator, size_t bytes) {
    int bits = 12;
    while ((size_t)1 << bits < bytes) bits++;
    pthread_mutex_lock(&slots_lock);
    struct slot *slot = spare_slots[allocator][bits];
    if (slot) spare_slots[allocator][bits] = slot->next;
    pthread_mutex_unlock(&slots_lock);
    if (slot) return slot;
    enter_context();
    slot = allocate(sizeof *slot);
    *slot = (struct slot){allocator, bits, 0, gpu_allocate(allocator, (size_t)1 << bits), NULL};
    leave_context();
    return slot;
}

static void give_slot(struct slot *slot) {
    if (++slot->uses == USES_OF_A_SLOT) {
        enter_context();
        gpu_free(slot->allocator, slot->memory, (size_t)1 << slot->bits);
        leave_context();
        free(slot);
        return;
    }
    pthread_mutex_lock(&slots_lock);
    slot->next = spare_slots[slot->allocator][slot->bits];
    spare_slots[slot->allocator][slot->bits] = slot;
    pthread_mutex_unlock(&slots_lock);
}

// The bytes that a piece spans, and how many of them are data.
struct footprint {
    MPI_Count low, high, data;
};

static bool measure(struct piece piece, struct footprint *footprint) {
    MPI_Count size, bound, extent, first, span, reach;
    if (piece.count < 0 || piece.type == MPI_DATATYPE_NULL) return false;
    if (PMPI_Type_size_c(piece.type, &size) != MPI_SUCCESS) return false;
    PMPI_Type_get_extent_c(piece.type, &bound, &extent);
    PMPI_Type_get_true_extent_c(piece.type, &first, &span);
    if (__builtin_mul_overflow(piece.count - 1, extent, &reach)) return false;
    if (__builtin_mul_overflow(piece.count, size, &footprint->data)) return false;
    footprint->low = piece.offset + first + (reach < 0 ? reach : 0);
    footprint->high = piece.offset + first + span + (reach > 0 ? reach : 0);
    return footprint->data >> LARGEST_BITS == 0;
}

// `origin` stands for the buffer's address.
static bool mark(char *origin, struct piece piece) {
    struct footprint span;
    if (piece.count == 0 || !measure(piece, &span) || span.data == 0) return true;
    if (span.data == span.high - span.low) return memset(origin + span.low, -1, span.data);
    MPI_Count position = 0;
    char *ones = memset(allocate(span.data), -1, span.data);
    int error = PMPI_Unpack_c(ones, span.data, &position, origin + piece.offset, piece.count,
                              piece.type, quiet_self);
    free(ones);
    return error == MPI_SUCCESS;
}

// NULL if it stays where it is: by chance, or because the arguments name no ordinary memory.
// `addresses` gets those that it spans on the host.
static struct buffer *new_buffer(const void *host, enum use use, const struct piece *pieces,
                                 int count, struct footprint *addresses) {
    if (!is_moving || host == MPI_BOTTOM || host == MPI_IN_PLACE) return NULL;
    struct footprint all = {INT64_MAX, INT64_MIN, 0}, one;
    for (int i = 0; i < count; i++) {
        if (pieces[i].count == 0) continue;
        if (!measure(pieces[i], &one)) return NULL;
        if (one.data == 0) continue;
        all.low = one.low < all.low ? one.low : all.low;
        all.high = one.high > all.high ? one.high : all.high;
        all.data += one.data;
    }
    if (all.data == 0) all.low = all.high = 0;
    *addresses = (struct footprint){(intptr_t)host + all.low, (intptr_t)host + all.high, all.data};
    // The copy is as badly aligned as the original.
    size_t span = all.high - all.low, front = GUARD + ((uintptr_t)host + all.low) % GUARD;
    size_t bytes = front + span + GUARD;
    enum allocator allocator = draw_allocator(bytes);
    if (allocator == GPU_HOST || bytes >> LARGEST_BITS || buffers >= MOST_BUFFERS) return NULL;

    char *mask = count == 1 && (size_t)all.data == span ? NULL : allocate(bytes);
    for (int i = 0; mask && i < count; i++) {
        if (mark(mask + front - all.low, pieces[i])) continue;
        free(mask);
        return NULL;
    }
    struct slot *slot = take_slot(allocator, bytes);
    // In the middle, where a mapped range has its seam.
    char *device = slot->memory + (((size_t)1 << slot->bits) - bytes) / 2 / GUARD * GUARD;
    struct buffer *buffer = allocate(sizeof *buffer);
    *buffer = (struct buffer){.use = use,
                              .slot = slot,
                              .host = (char *)host + all.low - front,
                              .device = device,
                              .front = front,
                              .bytes = bytes,
                              .image = memset(allocate(bytes), UNTOUCHED, bytes),
                              .mask = mask,
                              .argument = device + front - all.low};
    buffers++;
    return buffer;
}

// Copies the bytes of a range that the datatypes cover.
static void copy_covered(const struct buffer *buffer, char *to, const char *from, size_t start,
                         size_t end) {
    if (start < buffer->front) start = buffer->front;
    if (end > buffer->bytes - GUARD) end = buffer->bytes - GUARD;
    if (!buffer->mask && start < end) memcpy(to + start, from + start, end - start);
    for (size_t i = start; buffer->mask && i < end; i++)
        if (buffer->mask[i]) to[i] = from[i];
}

static void upload_range(struct buffer *buffer, size_t start, size_t end) {
    copy_covered(buffer, buffer->image, buffer->host, start, end);
    copy_now(buffer->device + start, buffer->image + start, end - start);
}

// Some uploads are left running on the default stream, which Weft has to wait for.
static void upload(struct buffer *buffer) {
    buffer->is_on_default_stream = buffer->slot->allocator < GPU_PINNED && draw(4) == 0;
    if (!buffer->is_on_default_stream) return upload_range(buffer, 0, buffer->bytes);
    copy_covered(buffer, buffer->image, buffer->host, 0, buffer->bytes);
    enter_context();
    CU(MemcpyAsync((CUdeviceptr)buffer->device, (CUdeviceptr)buffer->image, buffer->bytes, NULL));
    leave_context();
}

// Hands received data to the program, and checks that nothing else has changed.
static void download_range(struct buffer *buffer, size_t start, size_t end) {
    enter_context();
    if (buffer->is_on_default_stream) CU(StreamSynchronize(NULL));
    char *now = gpu_read(buffer->device + start, end - start), *image = buffer->image + start;
    leave_context();
    if (buffer->use == RECEIVED) {
        copy_covered(buffer, buffer->image, now - start, start, end);
        copy_covered(buffer, buffer->host, buffer->image, start, end);
    }
    size_t same = memcmp(now, image, end - start) == 0 ? end - start : 0;
    while (same < end - start && now[same] == image[same]) same++;
    CHECK_MSG(same == end - start, "byte %td of a %s buffer of %zu bytes (allocator %d) changed",
              buffer->device + start + same - buffer->argument,
              buffer->use == SENT ? "send" : "receive", buffer->bytes - buffer->front - GUARD,
              buffer->slot->allocator);
    free(now);
}

// The call is complete. Whatever reads the buffer from now on gets wrong data.
static void download(struct buffer *buffer) {
    download_range(buffer, 0, buffer->bytes);
    size_t data = buffer->bytes - buffer->front - GUARD;
    copy_now(buffer->device + buffer->front, memset(buffer->image + buffer->front, STALE, data),
             data);
}

static void free_buffer(struct buffer *buffer) {
    give_slot(buffer->slot);
    free(buffer->image);
    free(buffer->mask);
    free(buffer);
    buffers--;
}

#endif
