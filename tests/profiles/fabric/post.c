// The calls that post an operation, and the rules for their arguments.
#include "strict.h"

// Every so many posts, the endpoint refuses all until it has been polled so many times.
enum { BURST_PERIOD = 61, BURST_POLLS = 3, MOST_REFUSALS = 100000 };
// A send's buffer is compared with a copy, up to this size.
enum { MOST_WATCHED = 1 << 16 };

static bool owns_context(const struct operation *operation) {
    return operation->endpoint->domain->profile->mode & FI_CONTEXT2 &&
           operation->flags & FI_COMPLETION;
}

// What the provider keeps in a context until it gives it back.
static struct fi_context2 mark_of(const struct operation *operation) {
    struct fi_context2 mark;
    for (int i = 0; i < 8; i++) mark.internal[i] = (void *)(operation->endpoint->name.serial + i);
    return mark;
}

static void take_context(struct operation *operation) {
    struct fi_context2 mark = mark_of(operation);
    REQUIRE(operation->context, "context", "FI_CONTEXT2 needs one");
    REQUIRE(memcmp(operation->context, &mark, sizeof mark), "context", "it is in use");
    memcpy(operation->context, &mark, sizeof mark);
}

// For when the user reads an operation's last completion.
void give_back(struct operation *operation) {
    if (operation->copy && !(operation->flags & FI_INJECT))
        REQUIRE(memcmp(operation->copy, operation->buffer, operation->length) == 0, "buffer",
                "it changed before the send's completion was read");
    if (!owns_context(operation)) return;
    struct fi_context2 mark = mark_of(operation);
    REQUIRE(!memcmp(operation->context, &mark, sizeof mark), "context", "the user wrote to it");
    memset(operation->context, 0xa5, sizeof mark);
}

// The adapter is done with the operation's memory.
void release_region(struct operation *operation) {
    struct region *region = operation->region;
    if (region) --*(operation->kind == RECEIVE ? &region->receives : &region->transmits);
    operation->region = NULL;
}

void retire(struct operation *operation) {
    release_region(operation);
    if (operation->kind == RECEIVE) operation->endpoint->receives--;
    else if (operation->kind <= WRITE) operation->endpoint->transmits--;
    free(operation->copy);
    free(operation);
}

static bool is_busy(struct endpoint *endpoint, size_t outstanding) {
    if (!endpoint->polls_owed && ++endpoint->posts % BURST_PERIOD == 0)
        endpoint->polls_owed = BURST_POLLS;
    if (!endpoint->polls_owed && outstanding < endpoint->domain->profile->queue_depth) return false;
    REQUIRE(++endpoint->refusals < MOST_REFUSALS, "progress", "-FI_EAGAIN lasts until a poll");
    return true;
}

static void check_limits(const struct operation *operation) {
    const struct profile *profile = operation->endpoint->domain->profile;
    size_t limit = operation->kind == SEND ? profile->longest_send : profile->longest_transfer;
    if (operation->flags & FI_INJECT) limit = profile->inject_bytes;
    REQUIRE(operation->length <= limit, "length", "%zu is above %zu", operation->length, limit);
    if (!(operation->flags & FI_REMOTE_CQ_DATA)) return;
    REQUIRE(profile->data_bytes == 8 || !(operation->data >> 8 * profile->data_bytes), "data",
            "completion data has only %zu bytes", profile->data_bytes);
}

static void count(const struct operation *operation, bool is_device) {
    atomic_long *counts[] = {[SEND] = &strict_counts.bytes_sent,
                             [READ] = &strict_counts.bytes_read,
                             [WRITE] = &strict_counts.bytes_written};
    *counts[operation->kind] += operation->length;
    if (is_device) strict_counts.device_bytes += operation->length;
    strict_counts.adapters |= 1 << operation->endpoint->domain->adapter;
}

// Only fi_inject comes without FI_COMPLETION.
static ssize_t post(struct fid_ep *fid, struct operation wanted, const struct fi_msg *message) {
    static const uint64_t uses[] = {FI_RECV, FI_SEND, FI_READ, FI_WRITE};
    struct endpoint *endpoint = wanted.endpoint = (struct endpoint *)fid;
    ENTER(endpoint->domain);
    bool is_receive = wanted.kind == RECEIVE;
    REQUIRE(endpoint->is_enabled, "state", "the endpoint is not enabled");
    uint64_t caps = uses[wanted.kind] | (wanted.flags & FI_MULTI_RECV);
    REQUIRE(!(caps & ~endpoint->caps), "capability", "%#lx was not asked for", caps);
    REQUIRE(message->iov_count <= 1, "length", "iov_limit is 1");
    void *buffer = message->iov_count ? message->msg_iov->iov_base : NULL;
    wanted.length = message->iov_count ? message->msg_iov->iov_len : 0;
    wanted.buffer = bytes_behind((uintptr_t)buffer);
    wanted.context = message->context, wanted.data = message->data;
    bool is_device = is_device_address((uintptr_t)buffer);
    if (wanted.flags & FI_INJECT) REQUIRE(!is_device, "device", "it cannot be injected");
    else
        wanted.region = local_region(endpoint, message->desc ? *message->desc : NULL, buffer,
                                     wanted.length, uses[wanted.kind]);
    if (!is_receive) {
        check_limits(&wanted);
        REQUIRE(message->addr < endpoint->addresses->count, "address", "it was never inserted");
    }
    if (is_busy(endpoint, is_receive ? endpoint->receives : endpoint->transmits)) return -FI_EAGAIN;

    struct operation *operation = memcpy(zeroed(sizeof wanted), &wanted, sizeof wanted);
    operation->id = ++endpoint->last_id;
    if (owns_context(operation)) take_context(operation);
    if (is_receive) {
        if (operation->region) operation->region->receives++;
        endpoint->receives++;
        TAILQ_INSERT_TAIL(&endpoint->posted, operation, link);
        return 0;
    }
    if (operation->region) operation->region->transmits++;
    endpoint->transmits++;
    if (wanted.flags & FI_INJECT || (wanted.kind == SEND && wanted.length <= MOST_WATCHED))
        operation->copy = memcpy(zeroed(wanted.length), wanted.buffer ?: "", wanted.length);
    if (wanted.flags & FI_INJECT) operation->buffer = operation->copy;
    count(operation, is_device);
    transmit(operation, &endpoint->addresses->names[message->addr]);
    return 0;
}

static ssize_t receive_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags) {
    return post(fid, (struct operation){.kind = RECEIVE, .flags = flags | FI_COMPLETION}, message);
}

static ssize_t send_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags) {
    return post(fid, (struct operation){.kind = SEND, .flags = flags | FI_COMPLETION}, message);
}

#define MESSAGE(buffer, length, descriptor, peer, context)                                         \
    &(struct fi_msg){&(struct iovec){(void *)(buffer), length}, descriptor, 1, peer, context, 0}

static ssize_t receive_buffer(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                              fi_addr_t from, void *context) {
    return receive_message(fid, MESSAGE(buffer, length, &descriptor, from, context),
                           ((struct endpoint *)fid)->receive_flags);
}

static ssize_t send_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                           fi_addr_t to, void *context) {
    return send_message(fid, MESSAGE(buffer, length, &descriptor, to, context),
                        ((struct endpoint *)fid)->transmit_flags);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t to) {
    return post(fid, (struct operation){.kind = SEND, .flags = FI_INJECT},
                MESSAGE(buffer, length, NULL, to, NULL));
}

struct fi_ops_msg message_ops = {sizeof message_ops,         .recv = receive_buffer,
                                 .recvmsg = receive_message, .send = send_buffer,
                                 .sendmsg = send_message,    .inject = inject};

static ssize_t access_memory(struct fid_ep *fid, int kind, const struct fi_msg_rma *message,
                             uint64_t flags) {
    REQUIRE(message->rma_iov_count == 1 && message->iov_count == 1 &&
                message->rma_iov->len == message->msg_iov->iov_len,
            "length", "each side has one buffer, and they are as long");
    // cxi has this only on request.
    if (flags & FI_REMOTE_CQ_DATA) return -FI_ENOSYS;
    struct operation wanted = {.kind = kind,
                               .flags = flags | FI_COMPLETION,
                               .address = message->rma_iov->addr,
                               .key = message->rma_iov->key};
    struct fi_msg local = {message->msg_iov, message->desc, 1, message->addr, message->context, 0};
    return post(fid, wanted, &local);
}

static ssize_t read_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags) {
    return access_memory(fid, READ, message, flags);
}

static ssize_t write_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags) {
    return access_memory(fid, WRITE, message, flags);
}

struct fi_ops_rma rma_ops = {sizeof rma_ops, .readmsg = read_message, .writemsg = write_message};
