// A libibverbs whose one InfiniBand device is a file that all processes map. It lets Weft's RDMA
// code run at the processor's own speed, to be counted and timed. It checks no key to host
// memory. gpu_memory.h has its GPUDirect.
//
// A send is copied to the peer's inbox, and from there to a receive buffer when the peer polls.
// A datagram that finds the inbox full is dropped.
// Reads and writes are the kernel's copies between processes. The length of each registration is
// added to the file `registered`.
//
// With TEST_VERBS_FAULTS=N it has the faults of the kernel's software devices. A read is carried
// out some polls late, after later sends have completed. Every Nth is reported as a success with
// nothing read, and its queue pair fails.
//
// With TEST_VERBS_FLIP=send, datagram, read or write, each process's first long request of that
// kind arrives with one bit flipped.
//
// With TEST_VERBS_DEATH=read or write, the first request of that kind with 1 MiB moves half its
// data and fails. So does every later request of its process.
//
// With TEST_VERBS_QUEUE_PAIRS=N it says that it has so many.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "gpu_memory.h"

#undef ibv_query_port
#undef ibv_reg_mr

#define FOLDER "/run/in-memory-verbs"
enum { PAIRS = 4096, PACKETS = 64, PACKET_BYTES = 9000, DEPTH = 1024, ENTRIES = 1 << 16 };
enum { READS = 16, DATAGRAMS = 128, MTU = 4096, GRH_BYTES = 40 };

struct inbox {
    _Atomic pid_t owner;
    atomic_bool is_taken, takes_datagrams;
    _Alignas(64) atomic_bool is_armed;
    _Alignas(64) atomic_uint taken;
    _Alignas(64) atomic_uint claimed; // by the senders of datagrams
    union {
        struct packet {
            _Alignas(64) atomic_uint number;
            uint32_t length;
            char bytes[PACKET_BYTES];
        } packets[PACKETS];
        struct datagram {
            _Alignas(64) atomic_uint number;
            uint32_t length;
            char bytes[MTU];
        } datagrams[DATAGRAMS];
    };
};

static struct fabric {
    atomic_uint pairs;
    struct inbox inboxes[PAIRS];
    struct gpu_regions gpu_regions;
} * fabric;

struct receives {
    struct ibv_srq srq;
    unsigned posted, used;
    struct {
        uint64_t id, address;
    } buffers[DEPTH];
};

struct pair {
    struct ibv_qp qp;
    struct pair *next;
    struct inbox *inbox, *peer;
    struct receives own, *receives;
    unsigned sent, seen_taken;
    unsigned deferred, resumed;
    struct deferred_read {
        uint64_t id;
        struct iovec here, there;
    } reads[READS];
};

struct completions {
    struct ibv_cq cq;
    struct pair *pairs;
    bool is_armed;
    unsigned added, polled;
    struct ibv_wc entries[ENTRIES];
};

static unsigned fault_period;
static const char *kind_to_flip, *kind_to_die_in;
static struct ibv_device device = {.node_type = IBV_NODE_CA, .name = "memory0"};

// A process sleeps on a named pipe, which its peers can open.
static int open_doorbell(pid_t owner) {
    char path[64];
    snprintf(path, sizeof path, FOLDER "/%d", owner);
    mkfifo(path, 0600);
    return open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static void ring(pid_t owner) {
    int doorbell = open_doorbell(owner);
    if (write(doorbell, "", 1) != 1 && errno != EAGAIN) abort();
    close(doorbell);
}

static void wake(struct inbox *inbox) {
    if (inbox->is_armed && atomic_exchange(&inbox->is_armed, false)) ring(inbox->owner);
}

// Shorter requests may be the probes of a path, which carry no data.
static bool is_to_flip(const char *kind, size_t length, size_t shortest) {
    if (!kind_to_flip || length < shortest || strcmp(kind, kind_to_flip) != 0) return false;
    kind_to_flip = NULL;
    return true;
}

static void deliver(struct pair *pair, const struct ibv_sge *buffer) {
    struct inbox *inbox = pair->peer;
    if (pair->sent - pair->seen_taken == PACKETS) pair->seen_taken = inbox->taken;
    // The sender's credits rule both out.
    if (pair->sent - pair->seen_taken == PACKETS || buffer->length > PACKET_BYTES) abort();
    struct packet *packet = &inbox->packets[pair->sent++ % PACKETS];
    memcpy(packet->bytes, (void *)buffer->addr, buffer->length);
    if (is_to_flip("send", buffer->length, 2 * MTU)) packet->bytes[buffer->length / 2] ^= 1;
    packet->length = buffer->length;
    packet->number = pair->sent;
    wake(inbox);
}

static void deliver_datagram(struct inbox *inbox, const struct ibv_sge *buffer) {
    if (buffer->length > MTU) abort();
    unsigned claimed = inbox->claimed;
    do {
        if (!inbox->takes_datagrams || (int)(claimed - inbox->taken) >= DATAGRAMS) return;
    } while (!atomic_compare_exchange_weak(&inbox->claimed, &claimed, claimed + 1));
    struct datagram *datagram = &inbox->datagrams[claimed % DATAGRAMS];
    memcpy(datagram->bytes, (void *)buffer->addr, buffer->length);
    if (is_to_flip("datagram", buffer->length, MTU / 2)) datagram->bytes[buffer->length / 2] ^= 1;
    datagram->length = buffer->length;
    datagram->number = claimed + 1;
    wake(inbox);
}

static void complete(struct pair *pair, uint64_t id, enum ibv_wc_status status) {
    struct completions *queue = (struct completions *)pair->qp.send_cq;
    queue->entries[queue->added++ % ENTRIES] =
        (struct ibv_wc){.wr_id = id, .status = status, .qp_num = pair->qp.qp_num};
    if (queue->is_armed) ring(pair->inbox->owner);
    queue->is_armed = false;
}

static void flip_after(const struct pair *pair, bool is_read, struct iovec here, char *there) {
    if (!is_to_flip(is_read ? "read" : "write", here.iov_len, MTU)) return;
    char *middle = (char *)here.iov_base + here.iov_len / 2, wrong = *middle ^ 1;
    struct iovec from = {&wrong, 1}, to = {there + here.iov_len / 2, 1};
    if (is_read) *middle = wrong;
    else if (process_vm_writev(pair->peer->owner, &from, 1, &to, 1, 0) != 1) abort();
}

static void locate_ends(const struct ibv_send_wr *request, struct iovec *here,
                        struct iovec *there) {
    const struct ibv_sge *local = request->sg_list;
    bool is_read = request->opcode == IBV_WR_RDMA_READ;
    here->iov_base = locate(&fabric->gpu_regions, local->lkey, local->addr, local->length,
                            is_read ? IBV_ACCESS_LOCAL_WRITE : 0);
    there->iov_base =
        locate(&fabric->gpu_regions, request->wr.rdma.rkey, request->wr.rdma.remote_addr,
               local->length, is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
}

static bool is_dead(struct pair *pair, enum ibv_wr_opcode opcode, struct iovec here,
                    struct iovec there) {
    static bool has_died;
    bool is_read = opcode == IBV_WR_RDMA_READ;
    const char *kind = is_read ? "read" : "write";
    if (!has_died && here.iov_len >= 1 << 20 && strcmp(kind, kind_to_die_in) == 0) {
        here.iov_len /= 2;
        (is_read ? process_vm_readv : process_vm_writev)(pair->peer->owner, &here, 1, &there, 1, 0);
        has_died = true;
    }
    return has_died;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
    struct pair *pair = (struct pair *)qp;
    (void)bad;
    for (; request; request = request->next) {
        size_t length = request->sg_list->length;
        ssize_t moved = length;
        if (qp->state == IBV_QPS_ERR) {
            complete(pair, request->wr_id, IBV_WC_WR_FLUSH_ERR);
            continue;
        }
        struct iovec here = {NULL, length}, there = here;
        if (request->opcode != IBV_WR_SEND) locate_ends(request, &here, &there);
        if (kind_to_die_in && is_dead(pair, request->opcode, here, there)) {
            complete(pair, request->wr_id, IBV_WC_RETRY_EXC_ERR);
            continue;
        }
        if (request->opcode == IBV_WR_RDMA_READ && fault_period) {
            pair->reads[pair->deferred++ % READS] =
                (struct deferred_read){request->wr_id, here, there};
            ring(pair->inbox->owner);
            continue;
        }
        if (qp->qp_type == IBV_QPT_UD)
            deliver_datagram(&fabric->inboxes[request->wr.ud.remote_qpn], request->sg_list);
        else if (request->opcode == IBV_WR_SEND) deliver(pair, request->sg_list);
        else if (request->opcode == IBV_WR_RDMA_READ)
            moved = process_vm_readv(pair->peer->owner, &here, 1, &there, 1, 0);
        else moved = process_vm_writev(pair->peer->owner, &here, 1, &there, 1, 0);
        if (request->opcode != IBV_WR_SEND)
            flip_after(pair, request->opcode == IBV_WR_RDMA_READ, here, there.iov_base);
        enum ibv_wc_status status = moved == (ssize_t)length ? 0 : IBV_WC_RETRY_EXC_ERR;
        if (status || request->send_flags & IBV_SEND_SIGNALED)
            complete(pair, request->wr_id, status);
    }
    return 0;
}

static void resume_a_read(struct pair *pair) {
    static unsigned polls, reads;
    ring(pair->inbox->owner);
    if (++polls % 4) return;
    struct deferred_read *read = &pair->reads[pair->resumed++ % READS];
    enum ibv_wc_status status = IBV_WC_SUCCESS;
    if (pair->qp.state == IBV_QPS_ERR) status = IBV_WC_WR_FLUSH_ERR;
    else if (read->here.iov_len > 1 && ++reads % fault_period == 0) pair->qp.state = IBV_QPS_ERR;
    else if (process_vm_readv(pair->peer->owner, &read->here, 1, &read->there, 1, 0) < 0)
        status = IBV_WC_RETRY_EXC_ERR;
    complete(pair, read->id, status);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **bad) {
    struct receives *receives = (struct receives *)srq;
    (void)bad;
    for (; request; request = request->next) {
        receives->buffers[receives->posted % DEPTH].id = request->wr_id;
        receives->buffers[receives->posted++ % DEPTH].address = request->sg_list->addr;
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
    return post_srq_recv(&((struct pair *)qp)->own.srq, request, bad);
}

static bool take_packet(struct pair *pair, struct ibv_wc *entry) {
    struct receives *receives = pair->receives;
    unsigned taken = pair->inbox->taken;
    struct packet *packet = &pair->inbox->packets[taken % PACKETS];
    struct datagram *datagram = &pair->inbox->datagrams[taken % DATAGRAMS];
    bool is_datagram = pair->qp.qp_type == IBV_QPT_UD;
    unsigned number = is_datagram ? datagram->number : packet->number;
    if (number != taken + 1 || receives->used == receives->posted) return false;
    unsigned index = receives->used++ % DEPTH, offset = is_datagram ? GRH_BYTES : 0;
    uint32_t length = is_datagram ? datagram->length : packet->length;
    memcpy((char *)receives->buffers[index].address + offset,
           is_datagram ? datagram->bytes : packet->bytes, length);
    *entry = (struct ibv_wc){.wr_id = receives->buffers[index].id,
                             .opcode = IBV_WC_RECV,
                             .byte_len = offset + length,
                             .qp_num = pair->qp.qp_num};
    atomic_store_explicit(&pair->inbox->taken, taken + 1, memory_order_release);
    return true;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *entries) {
    struct completions *queue = (struct completions *)cq;
    int count = 0;
    while (count < room && queue->polled != queue->added)
        entries[count++] = queue->entries[queue->polled++ % ENTRIES];
    for (struct pair *pair = queue->pairs; pair; pair = pair->next) {
        if (pair->resumed != pair->deferred) resume_a_read(pair);
        while (count < room && pair->qp.state != IBV_QPS_ERR && take_packet(pair, &entries[count]))
            count++;
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only) {
    struct completions *queue = (struct completions *)cq;
    (void)solicited_only;
    queue->is_armed = true;
    for (struct pair *pair = queue->pairs; pair; pair = pair->next) pair->inbox->is_armed = true;
    return 0;
}

static void *copy_of(const void *object, size_t bytes) {
    void *copy = malloc(bytes);
    return copy ? memcpy(copy, object, bytes) : NULL;
}

#define NEW(type, ...) copy_of(&(struct type){__VA_ARGS__}, sizeof(struct type))
#define FREED_BY(function, type)                                                                   \
    int function(struct type *object) {                                                            \
        free(object);                                                                              \
        return 0;                                                                                  \
    }

FREED_BY(ibv_close_device, ibv_context)
FREED_BY(ibv_dealloc_pd, ibv_pd)
FREED_BY(ibv_destroy_ah, ibv_ah)
FREED_BY(ibv_destroy_comp_channel, ibv_comp_channel)
FREED_BY(ibv_destroy_cq, ibv_cq)
FREED_BY(ibv_destroy_srq, ibv_srq)

int ibv_fork_init(void) { return 0; }

enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }

struct ibv_device **ibv_get_device_list(int *count) {
    if (count) *count = 1;
    return copy_of((struct ibv_device *[]){&device, NULL}, 2 * sizeof &device);
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }

struct ibv_context *ibv_open_device(struct ibv_device *opened) {
    const char *faults = getenv("TEST_VERBS_FAULTS");
    fault_period = faults ? atoi(faults) : 0;
    kind_to_flip = getenv("TEST_VERBS_FLIP");
    kind_to_die_in = getenv("TEST_VERBS_DEATH");
    mkdir(FOLDER, 0700);
    int file = open(FOLDER "/fabric", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof *fabric) != 0) return NULL;
    fabric = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (fabric == MAP_FAILED) return NULL;
    return NEW(ibv_context, .device = opened, .async_fd = eventfd(0, EFD_CLOEXEC),
               .ops = {.poll_cq = poll_cq,
                       .req_notify_cq = req_notify_cq,
                       .post_srq_recv = post_srq_recv,
                       .post_send = post_send,
                       .post_recv = post_recv});
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
    const char *pairs = getenv("TEST_VERBS_QUEUE_PAIRS");
    (void)context;
    *limits = (struct ibv_device_attr){.max_qp = pairs ? atoi(pairs) : PAIRS,
                                       .max_qp_wr = DEPTH,
                                       .max_cqe = ENTRIES,
                                       .max_mr = 1 << 20,
                                       .max_srq = 1,
                                       .max_srq_wr = DEPTH,
                                       .max_srq_sge = 1,
                                       .max_qp_rd_atom = 16,
                                       .max_qp_init_rd_atom = READS};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *out) {
    struct ibv_port_attr *port = (struct ibv_port_attr *)out;
    (void)context;
    port->state = IBV_PORT_ACTIVE;
    port->active_mtu = IBV_MTU_4096;
    port->max_msg_sz = 1 << 30;
    port->lid = number;
    return 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    (void)context, (void)event;
    return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event) { (void)event; }

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    return NEW(ibv_pd, .context = context);
}

static struct ibv_mr *register_on_gpu(struct ibv_pd *pd, uint64_t start, size_t length,
                                      int access) {
    unsigned key = add_gpu_region(&fabric->gpu_regions, start, length, access);
    return key ? NEW(ibv_mr, .pd = pd, .length = length, .lkey = key, .rkey = key) : NULL;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int file, int access) {
    struct dma_buf buffer;
    if (!does("dma-buf")) return errno = EOPNOTSUPP, NULL;
    if (pread(file, &buffer, sizeof buffer, 0) != sizeof buffer ||
        offset + length > buffer.length || iova != buffer.address + offset)
        return errno = EINVAL, NULL;
    return register_on_gpu(pd, iova, length, access);
}

int ibv_dereg_mr(struct ibv_mr *region) {
    if (region->lkey != HOST_KEY) remove_gpu_region(&fabric->gpu_regions, region->lkey);
    free(region);
    return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access) {
    if (is_device_address((uint64_t)start)) {
        if (!does("peer-memory")) return errno = EFAULT, NULL;
        return register_on_gpu(pd, (uint64_t)start, length, access);
    }
    FILE *log = fopen(FOLDER "/registered", "ae");
    if (!log) return NULL;
    fprintf(log, "%zu\n", length);
    fclose(log);
    return NEW(ibv_mr, .pd = pd, .addr = start, .length = length, .lkey = HOST_KEY,
               .rkey = HOST_KEY);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    return NEW(ibv_comp_channel, .context = context, .fd = open_doorbell(getpid()));
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context) {
    char rung;
    (void)cq, (void)context;
    return read(channel->fd, &rung, 1) == 1 ? 0 : -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) { (void)cq, (void)count; }

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *tag,
                             struct ibv_comp_channel *channel, int vector) {
    (void)context, (void)entries, (void)tag, (void)channel, (void)vector;
    return calloc(1, sizeof(struct completions));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wanted) {
    (void)pd, (void)wanted;
    return calloc(1, sizeof(struct receives));
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *to) {
    (void)to;
    return NEW(ibv_ah, .pd = pd);
}

// Numbers are given out in turn, so that none is reused while packets for it may still come.
static unsigned take_inbox(void) {
    for (int tries = 0; tries < PAIRS; tries++) {
        unsigned number = ++fabric->pairs % PAIRS;
        if (number && !atomic_exchange(&fabric->inboxes[number].is_taken, true)) return number;
    }
    errno = ENOMEM;
    return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
    struct completions *queue = (struct completions *)wanted->recv_cq;
    unsigned number = take_inbox();
    struct pair *pair = number ? calloc(1, sizeof *pair) : NULL;
    if (!pair) return NULL;
    pair->qp = (struct ibv_qp){
        .pd = pd, .send_cq = wanted->send_cq, .qp_num = number, .qp_type = wanted->qp_type};
    pair->receives = wanted->srq ? (struct receives *)wanted->srq : &pair->own;
    pair->inbox = &fabric->inboxes[number];
    if (pair->inbox->owner) {
        memset(pair->inbox->packets, 0, sizeof pair->inbox->packets);
        pair->inbox->taken = pair->inbox->claimed = 0;
    }
    pair->inbox->owner = getpid();
    pair->inbox->takes_datagrams = wanted->qp_type == IBV_QPT_UD;
    pair->inbox->is_armed = true;
    pair->next = queue->pairs;
    queue->pairs = pair;
    return &pair->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *wanted, int mask) {
    if (mask & IBV_QP_DEST_QPN) ((struct pair *)qp)->peer = &fabric->inboxes[wanted->dest_qp_num];
    if (mask & IBV_QP_STATE) qp->state = wanted->qp_state;
    if (qp->state == IBV_QPS_RESET) ((struct pair *)qp)->own.used = ((struct pair *)qp)->own.posted;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    struct pair **link = &((struct completions *)qp->send_cq)->pairs;
    while (&(*link)->qp != qp) link = &(*link)->next;
    *link = (*link)->next;
    ((struct pair *)qp)->inbox->takes_datagrams = ((struct pair *)qp)->inbox->is_taken = false;
    free(qp);
    return 0;
}
