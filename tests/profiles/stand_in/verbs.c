// Reports the profile's limits, refuses what its device would, and has rxe carry out the rest.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "profile.h"

#undef ibv_query_port
#undef ibv_reg_mr

// No queue pair has this number, so the peer's rxe drops what is sent to it. With this time-out,
// the sender gives up within a second.
enum { NO_QUEUE_PAIR = 0xfffff0, BRIEF_TIMEOUT = 12 };

struct opened {
    struct ibv_context *context;
    const struct device *device;
    int locks[2];
    atomic_int regions;
    atomic_bool is_dead;
};

struct pair {
    struct opened *opened;
    const struct port *port;
    int lock;
    uint16_t key;
    bool leads_nowhere;
};

// Weft gets this in place of rxe's address handle.
struct handle {
    struct ibv_ah ah, *real;
    bool leads_nowhere;
};

static struct ibv_device *rxe, listed[MOST_DEVICES];
static struct opened all_opened[16];
static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static int refuse(int error, const char *why) {
    record("refused %s", why);
    return errno = error;
}

static void *refuse_object(int error, const char *why) {
    refuse(error, why);
    return NULL;
}

static bool exceeds(uint64_t wanted, int64_t limit) {
    return limit > 0 && wanted > (uint64_t)limit;
}

// NULL while the real library is still opening it.
static struct opened *opened_as(struct ibv_context *context) {
    for (size_t i = 0; i < sizeof all_opened / sizeof *all_opened; i++)
        if (all_opened[i].context == context) return &all_opened[i];
    return NULL;
}

// The index of the IPv4 address in rxe's own table.
static int real_gid(struct ibv_context *context, union ibv_gid *gid) {
    for (int index = 0; index < 16; index++)
        if (ibv_query_gid(context, 1, index, gid) == 0 && gid->raw[10] == 0xff &&
            gid->raw[11] == 0xff)
            return index;
    abort();
}

// --- Devices ---

// librdmacm gets the real list, in which rxe goes by the name of the profile's first device.
struct ibv_device **ibv_get_device_list(int *count) {
    static struct ibv_device *list[MOST_DEVICES + 1];
    const struct profile *profile = this_profile();
    struct ibv_device **real = REAL(ibv_get_device_list)(count);
    for (int i = 0; !rxe && real && real[i]; i++)
        if (strcmp(real[i]->name, "rxe0") == 0) rxe = real[i];
    if (!rxe) abort();
    if (profile->devices[0].name) strcpy(rxe->name, profile->devices[0].name);
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "librdmacm"))
        return real;

    bool is_hidden = profile->flaw == NO_PROVIDER || profile->flaw == NO_VERBS_MODULE ||
                     profile->flaw == NODE_FORBIDDEN;
    int found = 0;
    for (int i = 0; !is_hidden && i < MOST_DEVICES && profile->devices[i].name; i++) {
        if (is_undone("asking_not_naming") && !strstr(profile->devices[i].name, "mlx")) continue;
        listed[i] = *rxe;
        strcpy(listed[i].name, profile->devices[i].name);
        list[found++] = &listed[i];
    }
    if (count) *count = found;
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { (void)list; }

// What the ranks of a host share is a locked file, which the kernel gives back however they end.
static int take_one(const struct device *device, const char *kind, int count) {
    for (int i = 0; i < count; i++) {
        char path[256];
        snprintf(path, sizeof path, "%s/%s-%s%d", profile_folder(), device->name, kind, i);
        int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (flock(lock, LOCK_EX | LOCK_NB) == 0) return lock;
        close(lock);
    }
    return NONE;
}

static void give_back(struct opened *opened) {
    for (int i = 0; i < 2; i++)
        if (opened->locks[i] != NONE) close(opened->locks[i]);
    opened->context = NULL;
}

static bool is_partitioned_off(const struct pair *pair) {
    uint16_t only = pair->port->only_partition;
    return only && only != (pair->key & 0x7fff);
}

static int post_datagram(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    const struct handle *handle = (struct handle *)wr->wr.ud.ah;
    struct ibv_send_wr copy = *wr;
    if (wr->next) abort();
    copy.wr.ud.ah = handle->real;
    if (handle->leads_nowhere || is_partitioned_off(qp->qp_context))
        copy.wr.ud.remote_qpn = NO_QUEUE_PAIR;
    int error = real_post_send(qp, &copy, bad);
    *bad = wr;
    return error;
}

// In each process's first long send. Shorter ones may be the probes of a path.
static void flip_a_bit(const struct ibv_send_wr *wr) {
    static bool has_flipped;
    if (has_flipped || wr->opcode != IBV_WR_SEND || wr->sg_list->length < 8192) return;
    ((char *)wr->sg_list->addr)[wr->sg_list->length / 2] ^= 1;
    has_flipped = true;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    const struct opened *opened = ((struct pair *)qp->qp_context)->opened;
    const struct device *device = opened->device;
    for (*bad = wr; *bad; *bad = (*bad)->next) {
        if (opened->is_dead) return refuse(EIO, "a send: the context is dead");
        struct ibv_send_wr *one = *bad;
        uint64_t bytes = 0;
        for (int i = 0; i < one->num_sge; i++) bytes += one->sg_list[i].length;
        if (device->inline_bytes == NONE) one->send_flags &= ~IBV_SEND_INLINE;
        if (one->send_flags & IBV_SEND_INLINE && exceeds(bytes, device->inline_bytes))
            return refuse(EINVAL, "a send: too much inline data");
        if (exceeds(bytes, device->message_bytes)) return refuse(EINVAL, "a send: too long");
        if (device->lacks_atomics && (one->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
                                      one->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD))
            return refuse(EINVAL, "a send: no atomics");
        if (this_profile()->flaw == FLIPS_A_BIT && bytes > 0) flip_a_bit(one);
    }
    return (qp->qp_type == IBV_QPT_UD ? post_datagram : real_post_send)(qp, wr, bad);
}

struct ibv_context *ibv_open_device(struct ibv_device *asked) {
    const struct device *device = &this_profile()->devices[asked == rxe ? 0 : asked - listed];
    if (access(RESET_FILE, F_OK) == 0) return refuse_object(EIO, "to open during a reset");
    struct opened *opened = opened_as(NULL);
    *opened = (struct opened){.device = device, .locks = {NONE, NONE}};
    for (int i = 0; device->contexts && i < (is_undone("one_context") ? 2 : 1); i++) {
        if ((opened->locks[i] = take_one(device, "context", device->contexts)) != NONE) continue;
        give_back(opened);
        return refuse_object(ENOMEM, "a context");
    }
    struct ibv_context *context = REAL(ibv_open_device)(rxe);
    if (!context) abort();
    real_post_send = context->ops.post_send;
    context->ops.post_send = post_send;
    record("opened %s", device->name);
    return opened->context = context;
}

int ibv_close_device(struct ibv_context *context) {
    give_back(opened_as(context));
    return REAL(ibv_close_device)(context);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    struct opened *opened = opened_as(context);
    if (!opened || opened->is_dead || access(RESET_FILE, F_OK) != 0)
        return REAL(ibv_get_async_event)(context, event);
    opened->is_dead = true;
    record("had a fatal error");
    *event = (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL};
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
    int error = REAL(ibv_query_device)(context, attr);
    if (error || !opened_as(context)) return error;
    const struct device *device = opened_as(context)->device;
    attr->vendor_id = device->vendor;
    attr->vendor_part_id = device->part;
    attr->phys_port_cnt = device->ports[1].rate ? 2 : 1;
    if (device->queue_pairs) attr->max_qp = device->queue_pairs;
    if (device->queue_depth) attr->max_qp_wr = device->queue_depth;
    if (device->buffers_in_request) attr->max_sge = device->buffers_in_request;
    if (device->regions) attr->max_mr = device->regions;
    if (device->region_bytes) attr->max_mr_size = device->region_bytes;
    if (device->reads_out) attr->max_qp_init_rd_atom = device->reads_out;
    if (device->reads_in) attr->max_qp_rd_atom = device->reads_in;
    if (device->lacks_atomics) attr->atomic_cap = IBV_ATOMIC_NONE;
    if (device->lacks_shared_queues) attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *out) {
    int error = REAL(ibv_query_port)(context, 1, out);
    if (error || !opened_as(context)) return error;
    const struct device *device = opened_as(context)->device;
    if (number < 1 || number > MOST_PORTS || !device->ports[number - 1].rate) return EINVAL;
    const struct port *port = &device->ports[number - 1];
    struct ibv_port_attr *attr = (struct ibv_port_attr *)out;
    if (port->state != ACTIVE) attr->state = IBV_PORT_DOWN;
    attr->max_mtu = IBV_MTU_4096;
    attr->lid = port->link == INFINIBAND ? this_node() : 0;
    attr->link_layer =
        port->link == INFINIBAND ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
    attr->flags = port->admits_it ? IBV_QPF_GRH_REQUIRED : 0;
    if (device->message_bytes) attr->max_msg_sz = device->message_bytes;
    return 0;
}

// --- Memory and queues ---

enum ibv_fork_status ibv_is_fork_initialized(void) {
    return this_profile()->flaw == KERNEL_IS_OLD ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void) {
    record("protected from fork");
    return REAL(ibv_fork_init)();
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t bytes, int access) {
    struct opened *opened = opened_as(pd->context);
    if (exceeds(bytes, opened->device->region_bytes))
        return refuse_object(EINVAL, "a large region");
    if (exceeds(opened->regions + 1, opened->device->regions))
        return refuse_object(ENOMEM, "one more region");
    struct ibv_mr *mr = REAL(ibv_reg_mr)(pd, start, bytes, access);
    opened->regions += mr != NULL;
    return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    opened_as(mr->context)->regions--;
    return REAL(ibv_dereg_mr)(mr);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wanted) {
    if (opened_as(pd->context)->device->lacks_shared_queues)
        return refuse_object(EOPNOTSUPP, "a shared receive queue");
    record("shared queue of %u", wanted->attr.max_wr);
    return REAL(ibv_create_srq)(pd, wanted);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
    struct opened *opened = opened_as(pd->context);
    const struct device *device = opened->device;
    struct ibv_qp_cap *cap = &wanted->cap;
    if (is_undone("own_receive_queues") && !wanted->srq && wanted->qp_type == IBV_QPT_RC &&
        !(wanted->srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {64, 1, 0}})))
        return NULL;
    if (is_undone("stepping_down")) cap->max_inline_data = 220;

    bool is_datagram = wanted->qp_type == IBV_QPT_UD;
    if (is_datagram ? device->lacks_datagrams : device->lacks_reliable_connections)
        return refuse_object(EOPNOTSUPP, is_datagram ? "datagrams" : "a connection");
    if (opened->is_dead) return refuse_object(EIO, "a queue pair: the context is dead");
    if (exceeds(cap->max_inline_data, device->inline_bytes))
        return refuse_object(EINVAL, "an inline size");
    if (exceeds(cap->max_send_wr, device->queue_depth) ||
        exceeds(cap->max_recv_wr, device->queue_depth) ||
        exceeds(cap->max_send_sge, device->buffers_in_request) ||
        exceeds(cap->max_recv_sge, device->buffers_in_request))
        return refuse_object(EINVAL, "a queue size");
    int lock = take_one(device, "queue-pair", device->queue_pairs);
    if (device->queue_pairs && lock == NONE) return refuse_object(ENOMEM, "one more queue pair");
    if (is_datagram) record("datagram queue of %u", cap->max_recv_wr);
    else if (!wanted->srq) record("own queue of %u", cap->max_recv_wr);
    struct ibv_qp *qp = REAL(ibv_create_qp)(pd, wanted);
    struct pair *pair = calloc(1, sizeof *pair);
    if (!qp || !pair) abort();
    if (device->inline_bytes)
        cap->max_inline_data = device->inline_bytes == NONE ? 0 : device->inline_bytes;
    pair->lock = lock;
    pair->opened = opened;
    qp->qp_context = pair;
    return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    struct pair *pair = qp->qp_context;
    if (pair->lock != NONE) close(pair->lock);
    free(pair);
    return REAL(ibv_destroy_qp)(qp);
}

// --- Connecting ---

static int bind_port(struct pair *pair, struct ibv_qp_attr *attr) {
    if (is_undone("partition_choice")) attr->pkey_index = 0;
    if (attr->port_num < 1 || attr->port_num > MOST_PORTS) return refuse(EINVAL, "a port");
    pair->port = &pair->opened->device->ports[attr->port_num - 1];
    pair->key = partition_key(pair->port, attr->pkey_index);
    if (!pair->port->rate || !pair->key) return refuse(EINVAL, "a port or a partition");
    attr->port_num = 1;
    attr->pkey_index = 0;
    return 0;
}

static const struct gid *gid_at(const struct port *port, int index) {
    for (int i = 0; i < MOST_GIDS && port->gids[i].network; i++)
        if (port->gids[i].index[this_node() - 1] == index) return &port->gids[i];
    return NULL;
}

// Checks an address as the device would, and puts the peer's rxe in its place. The log gets `what`.
static int address_port(struct opened *opened, struct ibv_ah_attr *to, char what[static 128],
                        bool *leads_nowhere) {
    const struct port *port = &opened->device->ports[to->port_num - 1];
    if (is_undone("grh")) to->is_global = 0;
    if (is_undone("gid_choice")) to->grh.sgid_index = 0;

    const struct gid *gid = gid_at(port, to->grh.sgid_index);
    if (!to->is_global && (port->link != INFINIBAND || port->needs_route_header))
        return refuse(EINVAL, "an address with no GRH");
    if (to->is_global && (port->link == INFINIBAND ? to->grh.sgid_index != 0 : !gid))
        return refuse(EINVAL, "an empty GID entry");
    if (this_profile()->flaw == ARP_IS_SLOW) {
        static atomic_int tries;
        usleep(200000);
        if (tries++ == 0) return refuse(ETIMEDOUT, "to find a MAC address");
    }
    *leads_nowhere = port->leads_nowhere || (gid && gid->leads_nowhere);
    snprintf(what, 128, "%s port %d, GID %d", opened->device->name, to->port_num,
             to->is_global ? to->grh.sgid_index : NONE);

    int peer = port->link == INFINIBAND ? to->dlid : to->grh.dgid.raw[15];
    *to = (struct ibv_ah_attr){.is_global = 1, .port_num = 1, .grh.hop_limit = 64};
    to->grh.sgid_index = real_gid(opened->context, &to->grh.dgid);
    to->grh.dgid.raw[15] = peer;
    return 0;
}

static int address_peer(struct pair *pair, struct ibv_qp_attr *attr) {
    struct ibv_ah_attr asked = attr->ah_attr;
    char what[128];
    if (is_undone("read_depths")) attr->max_dest_rd_atomic = pair->opened->device->reads_out;
    if (exceeds(attr->max_dest_rd_atomic, pair->opened->device->reads_in))
        return refuse(EINVAL, "a read depth");
    int error = address_port(pair->opened, &attr->ah_attr, what, &pair->leads_nowhere);
    if (error) return error;
    pair->leads_nowhere |= is_partitioned_off(pair);
    record("%s %s, key 0x%04x, class %d, level %d", pair->leads_nowhere ? "lost on" : "connected",
           what, pair->key, asked.grh.traffic_class, asked.sl);
    if (pair->leads_nowhere) attr->dest_qp_num = NO_QUEUE_PAIR;
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *asked) {
    struct ibv_ah_attr to = *asked;
    char what[128];
    bool leads_nowhere;
    if (address_port(opened_as(pd->context), &to, what, &leads_nowhere)) return NULL;
    struct ibv_ah *real = REAL(ibv_create_ah)(pd, &to);
    if (!real) return NULL;
    struct handle *handle = malloc(sizeof *handle);
    if (!handle) abort();
    *handle = (struct handle){*real, real, leads_nowhere};
    record("datagrams %s %s, class %d, level %d", leads_nowhere ? "vanish on" : "over", what,
           asked->grh.traffic_class, asked->sl);
    return &handle->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah) {
    struct ibv_ah *real = ((struct handle *)ah)->real;
    free(ah);
    return REAL(ibv_destroy_ah)(real);
}

static int start_sending(const struct pair *pair, struct ibv_qp_attr *attr) {
    if (exceeds(attr->max_rd_atomic, pair->opened->device->reads_out))
        return refuse(EINVAL, "a read depth");
    if (pair->leads_nowhere) attr->timeout = BRIEF_TIMEOUT;
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *wanted, int mask) {
    struct ibv_qp_attr attr = *wanted;
    int error = attr.qp_state == IBV_QPS_INIT  ? bind_port(qp->qp_context, &attr)
                : qp->qp_type == IBV_QPT_UD    ? 0
                : attr.qp_state == IBV_QPS_RTR ? address_peer(qp->qp_context, &attr)
                : attr.qp_state == IBV_QPS_RTS ? start_sending(qp->qp_context, &attr)
                                               : 0;
    return error ? error : REAL(ibv_modify_qp)(qp, &attr, mask);
}

// --- rdma_cm ---

static bool has_timed_out;

// A late fabric is played by reporting a resolved address as timed out. The next try finds the
// kernel's id resolved already, and so goes straight on to the route.
int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **found) {
    if (REAL(rdma_get_cm_event)(channel, found) != 0) return -1;
    struct rdma_cm_event *event = *found;
    if (event->event == RDMA_CM_EVENT_ESTABLISHED) record("rdma_cm established");
    if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED &&
        this_profile()->flaw == RDMA_CM_RESOLVES_LATE) {
        has_timed_out = true;
        event->event = RDMA_CM_EVENT_ADDR_ERROR;
        event->status = -refuse(ETIMEDOUT, "to resolve an address in time");
    }
    return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int wait) {
    record("resolving for %d ms", wait);
    if (has_timed_out) return rdma_resolve_route(id, wait);
    if (this_profile()->flaw != RDMA_CM_CANNOT_RESOLVE)
        return REAL(rdma_resolve_addr)(id, from, to, wait);
    refuse(ENETUNREACH, "to resolve an address");
    return -1;
}

// Puts the kernel's address for the peer in the terms of the first device's port with an IP
// address.
int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask) {
    int failed = REAL(rdma_init_qp_attr)(id, attr, mask);
    if (failed || !(*mask & IBV_QP_AV)) return failed;
    for (int number = 0; number < MOST_PORTS; number++) {
        const struct port *port = &this_profile()->devices[0].ports[number];
        if (port->has_ipoib) {
            attr->ah_attr = (struct ibv_ah_attr){.dlid = attr->ah_attr.grh.dgid.raw[15]};
            break;
        }
        for (int i = 0; i < MOST_GIDS; i++)
            if (port->gids[i].network == RAIL)
                attr->ah_attr.grh.sgid_index = port->gids[i].index[this_node() - 1];
    }
    return 0;
}
