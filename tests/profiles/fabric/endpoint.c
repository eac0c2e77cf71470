// Endpoints, from their opening to their close.
#include "strict.h"

// What an endpoint pins for the provider's own buffers.
enum { OWN_BYTES = 1 << 20 };
// Options that are newer than Debian's headers.
enum { SHARED_MEMORY_PERMITTED = 11, MAX_MSG_SIZE = 12, MAX_RMA_SIZE = 14 };

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    ENTER(endpoint->domain);
    if (endpoint->is_enabled) return -FI_EOPBADSTATE;
    if (other->fclass == FI_CLASS_AV) {
        (endpoint->addresses = (struct addresses *)other)->users++;
        return 0;
    }
    if (other->fclass == FI_CLASS_EQ) {
        (endpoint->events = (struct events *)other)->users++;
        return 0;
    }
    if (other->fclass != FI_CLASS_CQ || flags & ~(FI_TRANSMIT | FI_RECV)) return -FI_ENOSYS;
    if (flags & FI_TRANSMIT) (endpoint->transmit_queue = (struct queue *)other)->users++;
    if (flags & FI_RECV) (endpoint->receive_queue = (struct queue *)other)->users++;
    return 0;
}

static int control_endpoint(struct fid *fid, int command, void *) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    ENTER(endpoint->domain);
    if (command != FI_ENABLE) return -FI_ENOSYS;
    if (endpoint->is_enabled) return 0;
    if (!endpoint->transmit_queue || !endpoint->receive_queue) return -FI_ENOCQ;
    if (!endpoint->addresses) return -FI_ENOAV;
    if (!lock_memory(OWN_BYTES)) return -FI_ENOMEM;
    open_inbox(endpoint);
    endpoint->is_enabled = true;
    return 0;
}

// Whatever is outstanding is dropped, with no completion.
static int close_endpoint(struct fid *fid) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    ENTER(endpoint->domain);
    const struct region *region;
    // cxi answers -FI_EBUSY, and the endpoint lives on.
    EACH_IN_LIST(region, &entered->regions) {
        REQUIRE(region->endpoint != endpoint, "closing", "a region is still bound to the endpoint");
    }
    struct queue *queues[] = {endpoint->transmit_queue, endpoint->receive_queue};
    for (int i = 0; i < 2; i++)
        if (queues[i]) forget_completions(queues[i], endpoint), queues[i]->users--;
    for (struct operation *receive; (receive = TAILQ_FIRST(&endpoint->posted)); retire(receive))
        TAILQ_REMOVE(&endpoint->posted, receive, link);
    if (endpoint->is_enabled) close_inbox(endpoint), lock_memory(-OWN_BYTES);
    if (endpoint->addresses) endpoint->addresses->users--;
    if (endpoint->events) endpoint->events->users--;
    LIST_REMOVE(endpoint, link);
    entered->children--;
    free(endpoint);
    return 0;
}

static ssize_t cancel(struct fid *fid, void *context) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    ENTER(endpoint->domain);
    struct operation *receive;
    if (is_efa_direct(entered->profile)) return -FI_ENOSYS;
    EACH_IN_QUEUE(receive, &endpoint->posted) if (receive->context == context) break;
    if (!receive) return 0;
    TAILQ_REMOVE(&endpoint->posted, receive, link);
    complete(receive, FI_ECANCELED, NO_CAUSE);
    return 0;
}

static int get_option(struct fid *fid, int level, int option, void *value, size_t *length) {
    const struct endpoint *endpoint = (struct endpoint *)fid;
    const struct profile *profile = endpoint->domain->profile;
    bool is_efa = profile->family == EFA;
    size_t answer;
    if (level != FI_OPT_ENDPOINT) return -FI_ENOPROTOOPT;
    if (option == FI_OPT_MIN_MULTI_RECV) answer = endpoint->min_multi_receive;
    else if (is_efa && option == MAX_MSG_SIZE) answer = profile->longest_send;
    else if (is_efa && option == MAX_RMA_SIZE) answer = profile->longest_transfer;
    else return -FI_ENOPROTOOPT;
    if (*length < sizeof answer) return -FI_ETOOSMALL;
    memcpy(value, &answer, *length = sizeof answer);
    return 0;
}

static int set_option(struct fid *fid, int level, int option, const void *value, size_t length) {
    struct endpoint *endpoint = (struct endpoint *)fid;
    ENTER(endpoint->domain);
    if (level != FI_OPT_ENDPOINT) return -FI_ENOPROTOOPT;
    // This comes too late for the completion queue, which goes by the domain.
    if (option == SHARED_MEMORY_PERMITTED && entered->profile->family == EFA) return 0;
    if (option != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
    if (length != sizeof(size_t)) return -FI_EINVAL;
    memcpy(&endpoint->min_multi_receive, value, length);
    return 0;
}

static int get_name(struct fid *fid, void *name, size_t *length) {
    const struct endpoint *endpoint = (struct endpoint *)fid;
    if (!endpoint->is_enabled) return -FI_EOPBADSTATE;
    size_t room = *length;
    *length = sizeof endpoint->name;
    if (room < *length) return -FI_ETOOSMALL;
    memcpy(name, &endpoint->name, *length);
    return 0;
}

int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                  void *context) {
    static struct fi_ops base = {sizeof base, .close = close_endpoint, .bind = bind_endpoint,
                                 .control = control_endpoint};
    static struct fi_ops_ep ops = {sizeof ops, .cancel = cancel, .getopt = get_option,
                                   .setopt = set_option};
    static struct fi_ops_cm names = {sizeof names, .getname = get_name};
    ENTER((struct domain *)fid);
    struct endpoint *endpoint = zeroed(sizeof *endpoint);
    *endpoint = (struct endpoint){
        .fid = {.fid = {FI_CLASS_EP, context, &base}, &ops, &names, &message_ops, &rma_ops},
        .domain = entered,
        .caps = info->caps,
        .transmit_flags = info->tx_attr->op_flags,
        .receive_flags = info->rx_attr->op_flags,
        .is_ordered = info->tx_attr->msg_order & FI_ORDER_SAS,
        .min_multi_receive = 64};
    TAILQ_INIT(&endpoint->posted);
    TAILQ_INIT(&endpoint->arrivals);
    LIST_INSERT_HEAD(&entered->endpoints, endpoint, link);
    entered->children++;
    *result = &endpoint->fid;
    return 0;
}
