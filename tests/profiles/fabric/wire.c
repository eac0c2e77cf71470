// The fabric itself. Each endpoint has an inbox in shared memory, which peers open through /proc,
// so there are no sockets and nothing outlives the job. A target acts only when it is polled.
#include "strict.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>

enum { SLOTS = 128, PAYLOAD = 16384 };
// One in so many operations waits for the sender's next poll, and one wake-up is lost on cxi.
enum { LAZY_PERIOD = 8, LOST_WAKE_PERIOD = 4 };

struct header {
    struct name from;
    int kind, cause;
    bool wants_answer;
    uint64_t id, flags, data, address, key, length, offset;
};

struct inbox {
    uint64_t serial, network;
    pthread_mutex_t lock;
    atomic_bool is_closed, is_armed;
    atomic_uint head, tail, wakes;
    struct packet {
        struct header header;
        char payload[PAYLOAD];
    } packets[SLOTS];
};

// A peer's operation that has come whole.
struct arrival {
    TAILQ_ENTRY(arrival) link;
    struct header header;
    int delay;
    char bytes[];
};

struct peer {
    LIST_ENTRY(peer) link;
    struct name name;
    struct inbox *inbox;
    struct operations outgoing, unanswered;
    struct arrival *partial;
    bool is_stalled;
};

static int open_descriptor(int process, int descriptor) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", process, descriptor);
    return open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static struct inbox *map_inbox(int file) {
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_size != sizeof(struct inbox)) return NULL;
    void *inbox = mmap(NULL, sizeof(struct inbox), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return inbox == MAP_FAILED ? NULL : inbox;
}

void open_inbox(struct endpoint *endpoint) {
    struct name *name = &endpoint->name;
    *name = (struct name){.process = getpid(),
                          .inbox = memfd_create("strict-provider", MFD_CLOEXEC),
                          .bell = endpoint->receive_queue->bell[1],
                          .adapter = endpoint->domain->adapter};
    if (getrandom(&name->serial, sizeof name->serial, 0) < 0 ||
        ftruncate(name->inbox, sizeof(struct inbox)) != 0 ||
        !(endpoint->inbox = map_inbox(name->inbox)))
        perror("strict provider: an inbox"), abort();
    name->check = ~name->serial;
    endpoint->inbox->serial = name->serial, endpoint->inbox->network = endpoint->domain->network;
    // A sender may be killed while it holds the lock.
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&endpoint->inbox->lock, &attributes);
}

static void retire_all(struct operations *operations) {
    for (struct operation *operation; (operation = TAILQ_FIRST(operations)); retire(operation))
        TAILQ_REMOVE(operations, operation, link);
}

void close_inbox(struct endpoint *endpoint) {
    endpoint->inbox->is_closed = true;
    munmap(endpoint->inbox, sizeof(struct inbox));
    close(endpoint->name.inbox);
    for (struct arrival *arrival; (arrival = TAILQ_FIRST(&endpoint->arrivals)); free(arrival))
        TAILQ_REMOVE(&endpoint->arrivals, arrival, link);
    for (struct peer *peer; (peer = LIST_FIRST(&endpoint->peers)); free(peer)) {
        LIST_REMOVE(peer, link);
        retire_all(&peer->outgoing), retire_all(&peer->unanswered);
        if (peer->inbox) munmap(peer->inbox, sizeof(struct inbox));
        free(peer->partial);
    }
}

static struct peer *peer_named(struct endpoint *endpoint, const struct name *name) {
    struct peer *peer;
    EACH_IN_LIST(peer, &endpoint->peers) if (peer->name.serial == name->serial) return peer;
    peer = zeroed(sizeof *peer);
    peer->name = *name;
    TAILQ_INIT(&peer->outgoing);
    TAILQ_INIT(&peer->unanswered);
    int file = open_descriptor(name->process, name->inbox);
    if (file >= 0) peer->inbox = map_inbox(file), close(file);
    LIST_INSERT_HEAD(&endpoint->peers, peer, link);
    return peer;
}

// Why nothing reaches the peer at the moment, if so.
static int obstacle(const struct endpoint *endpoint, const struct peer *peer) {
    const char *cut = getenv("TEST_FABRIC_CUT");
    if (!peer->inbox || peer->inbox->serial != peer->name.serial || peer->inbox->is_closed ||
        kill(peer->name.process, 0) != 0 || (cut && access(cut, F_OK) == 0))
        return UNREACHABLE;
    if (peer->name.process != endpoint->name.process &&
        (has_fault("silent") || has_fault("unreachable")))
        return UNREACHABLE;
    return peer->inbox->network == endpoint->domain->network ? NO_CAUSE : OTHER_NETWORK;
}

static void wake(const struct endpoint *endpoint, const struct peer *peer) {
    if (!atomic_exchange(&peer->inbox->is_armed, false)) return;
    if (endpoint->domain->profile->family == CXI && ++peer->inbox->wakes % LOST_WAKE_PERIOD == 0)
        return;
    int bell = open_descriptor(peer->name.process, peer->name.bell);
    if (bell >= 0 && write(bell, "", 1) < 0 && errno != EAGAIN) abort();
    if (bell >= 0) close(bell);
}

static bool is_own(const struct operation *operation) { return operation->kind <= WRITE; }

// A short send is complete once it is at the target's adapter, and so is a write, though its data
// may not show yet. A long send waits for a receive.
static bool wants_answer(const struct operation *operation) {
    if (operation->kind == SEND &&
        operation->length > operation->endpoint->domain->profile->eager_bytes)
        return true;
    return operation->kind == READ || operation->flags & FI_DELIVERY_COMPLETE;
}

// Fills a packet with the next part of an operation, and says whether that was the last.
static bool pack(struct operation *operation, struct packet *packet) {
    const char *bytes = operation->buffer;
    if (operation->kind == READ_ANSWER) {
        // The region may be closed at any time.
        bytes = remote_bytes(operation->endpoint, operation->key, operation->address,
                             operation->length, FI_REMOTE_READ);
        if (!bytes) operation->kind = ACKNOWLEDGEMENT, operation->cause = BAD_KEY;
    }
    packet->header = (struct header){.from = operation->endpoint->name,
                                     .kind = operation->kind,
                                     .cause = operation->cause,
                                     .wants_answer = wants_answer(operation),
                                     .id = operation->id,
                                     .flags = operation->flags,
                                     .data = operation->data,
                                     .address = operation->address,
                                     .key = operation->key,
                                     .length = operation->length,
                                     .offset = operation->done};
    if (operation->kind == READ || operation->kind == ACKNOWLEDGEMENT) return true;
    size_t part = MIN(operation->length - operation->done, PAYLOAD);
    if (part) memcpy(packet->payload, bytes + operation->done, part);
    return (operation->done += part) == operation->length;
}

// Moves operations into the peer's inbox while it has room.
static void push(struct endpoint *endpoint, struct peer *peer) {
    struct inbox *inbox = peer->inbox;
    int error = pthread_mutex_trylock(&inbox->lock);
    if (error == EOWNERDEAD) error = pthread_mutex_consistent(&inbox->lock);
    if (error) return;
    unsigned start = inbox->tail;
    struct operation *operation;
    while ((operation = TAILQ_FIRST(&peer->outgoing)) &&
           (!is_own(operation) || operation->id <= endpoint->last_released) &&
           inbox->tail - inbox->head < SLOTS) {
        bool is_whole = pack(operation, &inbox->packets[inbox->tail % SLOTS]);
        inbox->tail++;
        if (!is_whole) continue;
        TAILQ_REMOVE(&peer->outgoing, operation, link);
        if (!is_own(operation)) retire(operation);
        else if (wants_answer(operation)) TAILQ_INSERT_TAIL(&peer->unanswered, operation, link);
        else complete(operation, 0, NO_CAUSE);
    }
    bool has_pushed = inbox->tail != start;
    pthread_mutex_unlock(&inbox->lock);
    if (has_pushed) wake(endpoint, peer);
}

// Ends the operations of a list with an error: all of them, or those in one region.
static void fail(struct operations *list, const struct region *region, int error, int cause) {
    for (struct operation *each = TAILQ_FIRST(list), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (region && each->region != region) continue;
        TAILQ_REMOVE(list, each, link);
        if (is_own(each)) complete(each, error, cause);
        else retire(each);
    }
}

void abort_transmits(struct endpoint *endpoint, const struct region *region) {
    struct peer *peer;
    EACH_IN_LIST(peer, &endpoint->peers) {
        fail(&peer->unanswered, region, FI_ECANCELED, NO_CAUSE);
        fail(&peer->outgoing, region, FI_ECANCELED, NO_CAUSE);
    }
}

// cxi reports a peer that it cannot reach. On the others, operations wait for ever.
static void serve(struct endpoint *endpoint, struct peer *peer) {
    if (TAILQ_EMPTY(&peer->outgoing) && TAILQ_EMPTY(&peer->unanswered)) return;
    int cause = obstacle(endpoint, peer);
    peer->is_stalled = cause != NO_CAUSE;
    if (!cause) return push(endpoint, peer);
    // The failure of one of efa's own packets belongs to no operation.
    REQUIRE(endpoint->events || endpoint->domain->profile->family != EFA, "events",
            "efa aborts on an error that it has no event queue for");
    if (endpoint->domain->profile->family != CXI && !has_fault("unreachable")) return;
    peer->is_stalled = false;
    // The peer may have answered before it went, so our inbox is read first.
    if (endpoint->inbox->head != endpoint->inbox->tail) return;
    int error = cause == UNREACHABLE ? FI_EHOSTUNREACH : FI_EIO;
    fail(&peer->unanswered, NULL, error, cause), fail(&peer->outgoing, NULL, error, cause);
}

void transmit(struct operation *operation, const struct name *to) {
    struct endpoint *endpoint = operation->endpoint;
    struct peer *peer = peer_named(endpoint, to);
    TAILQ_INSERT_TAIL(&peer->outgoing, operation, link);
    // On cxi, no poll sends what was posted with FI_MORE. Only a post without it does.
    if (endpoint->domain->profile->family == CXI && operation->flags & FI_MORE) return;
    endpoint->last_released = operation->id;
    if (TAILQ_FIRST(&peer->outgoing) == operation && operation->id % LAZY_PERIOD != 0)
        serve(endpoint, peer);
}

static void answer(struct endpoint *endpoint, const struct header *request, int kind, int cause) {
    struct operation *operation = zeroed(sizeof *operation);
    *operation = (struct operation){.endpoint = endpoint,
                                    .kind = kind,
                                    .cause = cause,
                                    .id = request->id,
                                    .address = request->address,
                                    .key = request->key,
                                    .length = request->length};
    TAILQ_INSERT_TAIL(&peer_named(endpoint, &request->from)->outgoing, operation, link);
}

static void take_answer(struct peer *peer, const struct packet *packet) {
    const struct header *header = &packet->header;
    struct operation *operation;
    EACH_IN_QUEUE(operation, &peer->unanswered) if (operation->id == header->id) break;
    if (!operation) return;
    if (header->kind == READ_ANSWER) {
        size_t part = MIN(header->length - header->offset, PAYLOAD);
        if (part) memcpy(operation->buffer + header->offset, packet->payload, part);
        if (header->offset + part < header->length) return;
    }
    TAILQ_REMOVE(&peer->unanswered, operation, link);
    complete(operation, header->cause ? FI_EIO : 0, header->cause);
}

// Most things happen at once, and the others up to three polls later.
static int random_delay(struct endpoint *endpoint) {
    int draw = rand_r(&endpoint->random) % 12;
    return draw < 4 ? draw : 0;
}

static void unpack(struct endpoint *endpoint, const struct packet *packet) {
    const struct header *header = &packet->header;
    struct peer *peer = peer_named(endpoint, &header->from);
    if (header->kind > WRITE) return take_answer(peer, packet);
    size_t length = header->kind == READ ? 0 : header->length;
    if (header->offset == 0) {
        free(peer->partial);
        peer->partial = zeroed(sizeof *peer->partial + length);
    }
    size_t part = MIN(length - header->offset, PAYLOAD);
    memcpy(peer->partial->bytes + header->offset, packet->payload, part);
    if (header->offset + part < length) return;
    peer->partial->header = *header;
    if (header->kind != SEND || !endpoint->is_ordered)
        peer->partial->delay = random_delay(endpoint);
    TAILQ_INSERT_TAIL(&endpoint->arrivals, peer->partial, link);
    peer->partial = NULL;
}

static void deliver(struct endpoint *endpoint, const struct arrival *arrival) {
    const struct profile *profile = endpoint->domain->profile;
    const struct header *header = &arrival->header;
    struct operation *receive = TAILQ_FIRST(&endpoint->posted);
    bool is_multi = receive->flags & FI_MULTI_RECV;
    size_t overhead = is_multi ? profile->multi_receive_overhead : 0;
    size_t room = receive->length - receive->done, length = MIN(header->length, room);
    // opx keeps a context before each message. If it does not fit, opx runs past the buffer's end.
    size_t taken = overhead ? overhead + (length + 8) / 8 * 8 : length;
    REQUIRE(taken <= room, "multi-receive", "FI_OPT_MIN_MULTI_RECV leaves no room for a context");
    char *place = receive->buffer + receive->done + overhead;
    if (overhead) memset(place - overhead, 0xa5, overhead);
    if (length) memcpy(place, arrival->bytes, length);
    receive->done += taken;
    if (!is_multi || room - taken < endpoint->min_multi_receive) {
        TAILQ_REMOVE(&endpoint->posted, receive, link);
        receive->is_spent = true;
    }
    struct completion *completion =
        complete(receive, length < header->length ? FI_ETRUNC : 0, NO_CAUSE);
    completion->entry.len = length, completion->entry.olen = header->length - length;
    completion->entry.buf = is_multi ? place : NULL;
    completion->entry.flags |= header->flags & FI_REMOTE_CQ_DATA;
    completion->entry.data = header->data;
    // Even messages that are matched in order need not complete in order.
    if (header->length > profile->eager_bytes) completion->delay = 1 + random_delay(endpoint);
    if (header->wants_answer) answer(endpoint, header, ACKNOWLEDGEMENT, NO_CAUSE);
}

static bool knows(const struct endpoint *endpoint, const struct name *name) {
    for (size_t i = 0; i < endpoint->addresses->count; i++)
        if (endpoint->addresses->names[i].serial == name->serial) return true;
    return false;
}

static void serve_access(struct endpoint *endpoint, const struct arrival *arrival) {
    const struct header *header = &arrival->header;
    if (is_efa_direct(endpoint->domain->profile) && !knows(endpoint, &header->from))
        return answer(endpoint, header, ACKNOWLEDGEMENT, UNKNOWN_INITIATOR);
    if (header->kind == READ) return answer(endpoint, header, READ_ANSWER, NO_CAUSE);
    char *bytes =
        remote_bytes(endpoint, header->key, header->address, header->length, FI_REMOTE_WRITE);
    if (bytes) memcpy(bytes, arrival->bytes, header->length);
    if (header->wants_answer) answer(endpoint, header, ACKNOWLEDGEMENT, bytes ? NO_CAUSE : BAD_KEY);
}

static bool can_act_on(const struct endpoint *endpoint, const struct arrival *arrival) {
    return arrival->header.kind != SEND || !TAILQ_EMPTY(&endpoint->posted);
}

void progress(struct endpoint *endpoint) {
    struct inbox *inbox = endpoint->inbox;
    struct peer *peer;
    endpoint->refusals = 0, endpoint->polls_owed -= !!endpoint->polls_owed;
    for (unsigned end = inbox->tail; inbox->head != end; inbox->head++)
        unpack(endpoint, &inbox->packets[inbox->head % SLOTS]);
    for (struct arrival *each = TAILQ_FIRST(&endpoint->arrivals), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if ((each->delay && each->delay--) || !can_act_on(endpoint, each)) continue;
        (each->header.kind == SEND ? deliver : serve_access)(endpoint, each);
        TAILQ_REMOVE(&endpoint->arrivals, each, link);
        free(each);
    }
    EACH_IN_LIST(peer, &endpoint->peers) serve(endpoint, peer);
}

// Asks peers for a wake-up, unless a poll has work to do.
bool prepare_to_sleep(struct endpoint *endpoint) {
    const struct peer *peer;
    const struct arrival *arrival;
    endpoint->inbox->is_armed = true;
    EACH_IN_LIST(peer, &endpoint->peers) {
        if (!TAILQ_EMPTY(&peer->outgoing) && !peer->is_stalled) return false;
    }
    EACH_IN_QUEUE(arrival, &endpoint->arrivals) {
        if (can_act_on(endpoint, arrival)) return false;
    }
    return endpoint->inbox->head == endpoint->inbox->tail;
}
