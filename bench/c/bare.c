// Experiments with no MPI call in their timed part: the floors under the other kernels, on the
// cores that this job was given.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernel.h"

enum medium { NONE, RING, SOCKET, DISK };
enum { IN_TURN, AT_ONCE };
enum { WRITE, READ };
enum { SLOTS = 8, SLOT_BYTES = 32768, LINE = 64 };

// A piece that fits beside its slot's number crosses in the same cache line.
struct ring {
    _Alignas(4096) _Atomic long taken;
    struct slot {
        _Alignas(2 * LINE) _Atomic long number;
        char small[LINE - sizeof(long)], large[SLOT_BYTES];
    } slots[SLOTS];
};

static MPI_Win window;
static struct ring *outgoing, *incoming;
static long pushed, pulled, seen_taken;
static int descriptor;

static void open_rings(void) {
    MPI_Aint bytes = rank == 0 ? 3 * sizeof(struct ring) : 0;
    char *memory;
    int unit;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &memory);
    struct ring *rings = (void *)(memory + -(uintptr_t)memory % _Alignof(struct ring));
    outgoing = memset(rings + rank, 0, sizeof *rings);
    incoming = rings + peer;
    pushed = pulled = seen_taken = 0;
}

static void open_socket(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *named_as = (void *)&address;
    socklen_t length = sizeof address;
    int own = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (rank == 0)
        require(!bind(own, named_as, length) && !listen(own, 1) &&
                    !getsockname(own, named_as, &length),
                "cannot listen on the loopback interface");
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, WORLD);
    if (rank == 1) require(!connect(own, named_as, length), "cannot connect");
    MPI_Barrier(WORLD);
    descriptor = rank == 0 ? accept(own, NULL, NULL) : own;
    if (rank == 0) close(own);
    require(!setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "no connection");
}

static void open_row(const struct work *work) {
    if (work->kind == RING || work->kind == SOCKET)
        require(ranks == 2, "this kernel takes two ranks");
    if (work->kind == RING) open_rings();
    if (work->kind == SOCKET) open_socket();
    if (work->kind == DISK) {
        descriptor = open("bare.data", O_RDWR | O_CREAT, 0600);
        require(descriptor >= 0, "cannot create bare.data in the current folder");
        MPI_Barrier(WORLD);
        if (rank == 0) unlink("bare.data");
    }
}

static void close_row(const struct work *work) {
    if (work->kind == RING) MPI_Win_free(&window);
    else if (work->kind != NONE) close(descriptor);
}

// One way.
static double cache_line(const struct work *work, int repeats) {
    _Atomic long *mine = &outgoing->taken, *theirs = &incoming->taken;
    (void)work;
    *mine = 0;
    double start = started();
    for (int i = 1; i <= repeats; i++) {
        if (rank == 0) atomic_store_explicit(mine, i, memory_order_release);
        while (atomic_load_explicit(theirs, memory_order_acquire) != i) continue;
        if (rank == 1) atomic_store_explicit(mine, i, memory_order_release);
    }
    return each(start, 2.0 * repeats);
}

// One rank works, as in a ping-pong.
static double copy(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats && rank == 0; i++) {
        memcpy(work->in, work->out, work->size);
        atomic_signal_fence(memory_order_seq_cst);
    }
    double seconds = each(start, repeats);
    if (rank == 0) verify(work->in, work->words, repeats);
    return seconds;
}

static size_t unless_blocked(ssize_t moved) {
    require(moved > 0 || (moved < 0 && errno == EAGAIN), "the connection broke");
    return moved > 0 ? moved : 0;
}

static char *place_in(struct slot *slot, size_t bytes) {
    return bytes <= sizeof slot->small ? slot->small : slot->large;
}

// These two do not wait, and give the bytes that they moved.
static size_t push(enum medium medium, const char *data, size_t bytes) {
    if (medium == SOCKET) return unless_blocked(send(descriptor, data, bytes, MSG_DONTWAIT));
    if (pushed - seen_taken == SLOTS)
        seen_taken = atomic_load_explicit(&outgoing->taken, memory_order_acquire);
    if (pushed - seen_taken == SLOTS) return 0;
    struct slot *slot = &outgoing->slots[pushed % SLOTS];
    if (bytes > SLOT_BYTES) bytes = SLOT_BYTES;
    memcpy(place_in(slot, bytes), data, bytes);
    atomic_store_explicit(&slot->number, ++pushed, memory_order_release);
    return bytes;
}

static size_t pull(enum medium medium, char *data, size_t bytes) {
    if (medium == SOCKET) return unless_blocked(recv(descriptor, data, bytes, MSG_DONTWAIT));
    struct slot *slot = &incoming->slots[pulled % SLOTS];
    if (atomic_load_explicit(&slot->number, memory_order_acquire) != pulled + 1) return 0;
    if (bytes > SLOT_BYTES) bytes = SLOT_BYTES;
    memcpy(data, place_in(slot, bytes), bytes);
    if (++pulled % (SLOTS / 2) == 0)
        atomic_store_explicit(&incoming->taken, pulled, memory_order_release);
    return bytes;
}

static void transfer(const struct work *work, size_t to_send, size_t to_receive) {
    for (size_t sent = 0, received = 0; sent < to_send || received < to_receive;) {
        if (sent < to_send) sent += push(work->kind, (char *)work->out + sent, to_send - sent);
        if (received < to_receive)
            received += pull(work->kind, (char *)work->in + received, to_receive - received);
    }
}

// One way of a ping-pong, or an exchange.
static double messages(const struct work *work, int repeats) {
    int turns = work->variant == IN_TURN ? 2 * repeats : repeats;
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int turn = 0; turn < turns; turn++) {
        if (work->variant == AT_ONCE) transfer(work, work->size, work->size);
        else if (turn % 2 == rank) transfer(work, work->size, 0);
        else transfer(work, 0, work->size);
    }
    double seconds = each(start, turns);
    verify(work->in, work->words, repeats + peer);
    return seconds;
}

// The records lie as in file.c.
static void move_records(const struct work *work, int direction, int count) {
    for (int i = 0; i < count; i++) {
        off_t at = ((off_t)i * ranks + rank) * work->size;
        ssize_t moved = direction == WRITE ? pwrite(descriptor, work->out, work->size, at)
                                           : pread(descriptor, work->in, work->size, at);
        require(moved == work->size, "cannot use bare.data");
    }
}

static double records(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats + rank);
    if (work->variant == READ) move_records(work, WRITE, repeats);
    double start = started();
    move_records(work, work->variant, repeats);
    double seconds = each(start, repeats);
    if (work->variant == WRITE) move_records(work, READ, repeats);
    verify(work->in, work->words, repeats + rank);
    return seconds;
}

static void add_kernels(void) {
    ADD("cache_line", cache_line, "w", .kind = RING, .needs_shared_memory = true);
    ADD("copy", copy, "l", .needs_shared_memory = true);
    ADD("ring", messages, "l", IN_TURN, .kind = RING, .needs_shared_memory = true);
    ADD("ring_exchange", messages, "l", AT_ONCE, .kind = RING, .needs_shared_memory = true);
    ADD("socket", messages, "l", IN_TURN, .kind = SOCKET);
    ADD("socket_exchange", messages, "l", AT_ONCE, .kind = SOCKET);
    ADD("pwrite", records, "l", WRITE, .kind = DISK);
    ADD("pread", records, "l", READ, .kind = DISK);
}

const struct family BARE = {"bare", add_kernels, open_row, close_row, .takes_pairs = false};
