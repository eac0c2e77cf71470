// Completion queues, and sleeping on them.
#include "strict.h"
#include <fcntl.h>

static bool is_multi_receive(const struct operation *operation) {
    return operation->flags & FI_MULTI_RECV;
}

// Reports an operation, or one message in a multi-receive buffer. The caller may add to the entry.
struct completion *complete(struct operation *operation, int error, int cause) {
    static const uint64_t flags[] = {FI_MSG | FI_RECV, FI_MSG | FI_SEND, FI_RMA | FI_READ,
                                     FI_RMA | FI_WRITE};
    const struct endpoint *endpoint = operation->endpoint;
    struct queue *queue =
        operation->kind == RECEIVE ? endpoint->receive_queue : endpoint->transmit_queue;
    // An injected send reports only its failure.
    if (!(operation->flags & FI_COMPLETION) && !error) return retire(operation), NULL;
    if (!is_multi_receive(operation) || error == FI_ECANCELED) operation->is_spent = true;
    if (operation->is_spent) release_region(operation);
    struct completion *completion = zeroed(sizeof *completion);
    completion->operation = operation;
    completion->entry = (struct fi_cq_err_entry){.op_context = operation->context,
                                                 .flags = flags[operation->kind],
                                                 // Only receives have a length.
                                                 .len = 0xbad,
                                                 .err = error,
                                                 .prov_errno = cause};
    operation->unread++;
    TAILQ_INSERT_TAIL(&queue->completions, completion, link);
    return completion;
}

// Takes a completion off the queue, and gives its entry.
static struct fi_cq_err_entry take(struct queue *queue, struct completion *completion) {
    struct fi_cq_err_entry entry = completion->entry;
    struct operation *operation = completion->operation;
    bool is_last = operation->unread == 1 && operation->is_spent;
    if (is_last && is_multi_receive(operation) && entry.flags != FI_MULTI_RECV) {
        // fi_cq(3) lets a provider release the buffer with its last message, or on its own.
        if (queue->domain->profile->family == OPX && !entry.err) {
            completion->entry =
                (struct fi_cq_err_entry){.op_context = entry.op_context, .flags = FI_MULTI_RECV};
            return entry;
        }
        entry.flags |= FI_MULTI_RECV;
    }
    TAILQ_REMOVE(&queue->completions, completion, link);
    free(completion);
    operation->unread--;
    if (is_last) give_back(operation), retire(operation);
    return entry;
}

void forget_completions(struct queue *queue, const struct endpoint *endpoint) {
    for (struct completion *each = TAILQ_FIRST(&queue->completions), *next; each; each = next) {
        struct operation *operation = each->operation;
        next = TAILQ_NEXT(each, link);
        if (operation->endpoint != endpoint) continue;
        TAILQ_REMOVE(&queue->completions, each, link);
        free(each);
        if (!--operation->unread && operation->is_spent) retire(operation);
    }
}

static struct completion *first_due(const struct queue *queue) {
    struct completion *completion;
    EACH_IN_QUEUE(completion, &queue->completions) if (!completion->delay) break;
    return completion;
}

static bool serves(const struct queue *queue, const struct endpoint *endpoint) {
    return endpoint->is_enabled &&
           (endpoint->transmit_queue == queue || endpoint->receive_queue == queue);
}

static ssize_t read_entries(struct fid_cq *fid, void *entries, size_t room) {
    struct queue *queue = (struct queue *)fid;
    ENTER(queue->domain);
    struct endpoint *endpoint;
    struct completion *completion;
    EACH_IN_QUEUE(completion, &queue->completions) completion->delay -= !!completion->delay;
    EACH_IN_LIST(endpoint, &entered->endpoints) {
        if (serves(queue, endpoint)) progress(endpoint);
    }
    size_t count = 0;
    for (; count < room && (completion = first_due(queue)); count++) {
        if (completion->entry.err) return count ? (ssize_t)count : -FI_EAVAIL;
        // Each format is the start of the next.
        struct fi_cq_err_entry entry = take(queue, completion);
        memcpy((char *)entries + count * queue->entry_bytes, &entry, queue->entry_bytes);
    }
    return count ? (ssize_t)count : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t) {
    struct queue *queue = (struct queue *)fid;
    ENTER(queue->domain);
    struct completion *completion = first_due(queue);
    if (!completion || !completion->entry.err) return -FI_EAGAIN;
    REQUIRE(!entry->err_data_size || entry->err_data, "error-entry", "err_data has no buffer");
    *entry = take(queue, completion);
    return 1;
}

static const char *describe_error(struct fid_cq *fid, int cause, const void *, char *buffer,
                                  size_t length) {
    bool is_efa = ((struct queue *)fid)->domain->profile->family == EFA;
    const char *texts[] = {
        [NO_CAUSE] = "Success",
        [UNREACHABLE] = is_efa ? "Unreachable remote - never received a response" : "UNDELIVERABLE",
        [OTHER_NETWORK] = "VNI_NOT_FOUND",
        [BAD_KEY] = is_efa ? "Remote memory registration is invalid" : "ENTRY_NOT_FOUND",
        [UNKNOWN_INITIATOR] = "No valid address handle at remote side"};
    if (buffer) snprintf(buffer, length, "%s", texts[cause]);
    return texts[cause];
}

int try_wait(struct fid_fabric *, struct fid **fids, int count) {
    for (int i = 0; i < count; i++) {
        struct queue *queue = (struct queue *)fids[i];
        ENTER(queue->domain);
        struct endpoint *endpoint;
        char rings[64];
        REQUIRE(entered->profile->family != OPX, "waiting", "opx has a null fi_trywait");
        if (!queue->can_wait) return -FI_EINVAL;
        while (read(queue->bell[0], rings, sizeof rings) > 0) continue;
        if (!TAILQ_EMPTY(&queue->completions)) return -FI_EAGAIN;
        EACH_IN_LIST(endpoint, &entered->endpoints) {
            if (serves(queue, endpoint) && !prepare_to_sleep(endpoint)) return -FI_EAGAIN;
        }
    }
    return 0;
}

static int control_queue(struct fid *fid, int command, void *argument) {
    const struct queue *queue = (struct queue *)fid;
    if (command != FI_GETWAIT || queue->domain->profile->family == OPX) return -FI_ENOSYS;
    if (!queue->can_wait) return -FI_ENODATA;
    *(int *)argument = queue->bell[0];
    return 0;
}

static int close_queue(struct fid *fid) {
    struct queue *queue = (struct queue *)fid;
    ENTER(queue->domain);
    REQUIRE(!queue->users, "closing", "an endpoint still uses the completion queue");
    close(queue->bell[0]), close(queue->bell[1]);
    entered->children--;
    free(queue);
    return 0;
}

int open_queue(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result,
               void *context) {
    static struct fi_ops base = {sizeof base, .close = close_queue, .control = control_queue};
    static struct fi_ops_cq ops = {sizeof ops, .read = read_entries, .readerr = read_error,
                                   .strerror = describe_error};
    static const size_t entry_bytes[] = {[FI_CQ_FORMAT_UNSPEC... FI_CQ_FORMAT_CONTEXT] =
                                             sizeof(struct fi_cq_entry),
                                         [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                         [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
                                         [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry)};
    ENTER((struct domain *)fid);
    if (attr->wait_obj == FI_WAIT_FD && entered->has_shared_memory) return -FI_ENOSYS;
    struct queue *queue = zeroed(sizeof *queue);
    *queue = (struct queue){.fid = {{FI_CLASS_CQ, context, &base}, &ops},
                            .domain = entered,
                            .entry_bytes = entry_bytes[attr->format],
                            .can_wait = attr->wait_obj == FI_WAIT_FD};
    TAILQ_INIT(&queue->completions);
    if (pipe2(queue->bell, O_NONBLOCK | O_CLOEXEC) != 0) return free(queue), -FI_EMFILE;
    entered->children++;
    *result = &queue->fid;
    return 0;
}
