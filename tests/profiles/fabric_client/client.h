// Two endpoints in one process, used as the rules demand.
#ifndef CLIENT_H
#define CLIENT_H

#include "../../mpi/check.h"
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>

enum { BYTES = 1 << 16, POLLS = 200 };
#define EVERY_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

struct side {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    struct fid_mr *region;
    struct fi_context2 contexts[POLLS];
    int used;
    bool has_no_events;
    char bytes[BYTES];
};

// `a` initiates and `b` is the target. Each is the other's address 0.
static struct side a, b;
static struct fi_info *hints;

static inline bool has_mode(int bit) { return a.info->domain_attr->mr_mode & bit; }

static inline int open_domain(struct side *side) {
    int error = fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &side->info);
    if (error) return error;
    CHECK_EQ(fi_fabric(side->info->fabric_attr, &side->fabric, NULL), 0);
    return fi_domain(side->fabric, side->info, &side->domain, NULL);
}

static inline int try_to_register(struct side *side, void *bytes, uint64_t access, uint64_t key,
                                  enum fi_hmem_iface iface, struct fid_mr **region) {
    struct fi_mr_attr attr = {.mr_iov = &(struct iovec){bytes, BYTES},
                              .iov_count = 1,
                              .access = access,
                              .requested_key = key,
                              .iface = iface};
    return fi_mr_regattr(side->domain, &attr, 0, region);
}

static inline struct fid_mr *registered(struct side *side, uint64_t access, uint64_t key) {
    struct fid_mr *region;
    CHECK_EQ(try_to_register(side, side->bytes, access, key, FI_HMEM_SYSTEM, &region), 0);
    if (!has_mode(FI_MR_ENDPOINT)) return region;
    CHECK_EQ(fi_mr_bind(region, &side->endpoint->fid, 0), 0);
    CHECK_EQ(fi_mr_enable(region), 0);
    return region;
}

static inline int open_endpoint(struct side *side, size_t min_multi_receive) {
    struct fi_cq_attr attr = {.format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
    CHECK_EQ(open_domain(side), 0);
    int error = fi_cq_open(side->domain, &attr, &side->queue, NULL);
    if (error) return error;
    CHECK_EQ(fi_av_open(side->domain, &(struct fi_av_attr){0}, &side->addresses, NULL), 0);
    CHECK_EQ(fi_endpoint(side->domain, side->info, &side->endpoint, NULL), 0);
    CHECK_EQ(fi_ep_bind(side->endpoint, &side->addresses->fid, 0), 0);
    CHECK_EQ(fi_ep_bind(side->endpoint, &side->queue->fid, FI_TRANSMIT | FI_RECV), 0);
    CHECK_EQ(fi_setopt(&side->endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
                       &min_multi_receive, sizeof min_multi_receive),
             0);
    struct fid_eq *events;
    CHECK_EQ(fi_eq_open(side->fabric, &(struct fi_eq_attr){0}, &events, NULL), 0);
    if (!side->has_no_events) CHECK_EQ(fi_ep_bind(side->endpoint, &events->fid, 0), 0);
    return fi_enable(side->endpoint);
}

static inline void open_side(struct side *side) {
    CHECK_EQ(open_endpoint(side, 1024), 0);
    side->region = registered(side, EVERY_ACCESS, 1);
}

static inline void introduce(struct side *side, struct side *other) {
    char name[64];
    CHECK_EQ(fi_getname(&other->endpoint->fid, name, &(size_t){sizeof name}), 0);
    CHECK_EQ(fi_av_insert(side->addresses, name, 1, NULL, 0, NULL), 1);
}

static inline void open_both(void) {
    open_side(&a), open_side(&b);
    introduce(&a, &b), introduce(&b, &a);
}

static inline void *context(struct side *side) { return &side->contexts[side->used++ % POLLS]; }

static inline ssize_t send_bytes(size_t offset, size_t length) {
    return fi_send(a.endpoint, a.bytes + offset, length, fi_mr_desc(a.region), 0, context(&a));
}

static inline ssize_t receive_bytes(size_t offset, size_t length, uint64_t flags) {
    struct iovec part = {b.bytes + offset, length};
    void *descriptor = fi_mr_desc(b.region);
    struct fi_msg message = {&part, &descriptor, 1, FI_ADDR_UNSPEC, context(&b), 0};
    return fi_recvmsg(b.endpoint, &message, flags);
}

static inline uint64_t target_address(void) {
    return has_mode(FI_MR_VIRT_ADDR) ? (uintptr_t)b.bytes : 0;
}

static inline void access_target(uint64_t kind, uint64_t address, uint64_t key) {
    struct iovec local = {a.bytes, BYTES};
    struct fi_rma_iov remote = {address, BYTES, key};
    void *descriptor = fi_mr_desc(a.region);
    struct fi_msg_rma message = {&local, &descriptor, 1, 0, &remote, 1, context(&a), 0};
    CHECK_EQ((kind == FI_READ ? fi_readmsg : fi_writemsg)(a.endpoint, &message, 0), 0);
}

// The next completion of one side, while both are polled. If none comes, its error is FI_EAGAIN.
static inline struct fi_cq_err_entry next(struct side *side) {
    struct side *other = side == &a ? &b : &a;
    struct fi_cq_err_entry entry = {0};
    for (int i = 0; i < POLLS; i++) {
        if (other->queue) fi_cq_read(other->queue, NULL, 0);
        ssize_t count = fi_cq_read(side->queue, &entry, 1);
        if (count == -FI_EAVAIL) count = fi_cq_readerr(side->queue, &entry, 0);
        if (count == 1) return entry;
    }
    return (struct fi_cq_err_entry){.err = FI_EAGAIN};
}

#endif
