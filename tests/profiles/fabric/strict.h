// A libfabric provider that holds its user to the rules of `efa`, `cxi` or `opx`, and takes every
// liberty that they may take. docs/internals/ofi-tests.md lists the rules and the variables.
//
// It has untagged messages, reads and writes, of one buffer each. Other calls are null.
#ifndef STRICT_H
#define STRICT_H

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "../cuda/adapter.h"
#include "counts.h"

enum family { EFA, CXI, OPX };

struct profile {
    enum family family;
    const char *provider, *fabric, *domain_format;
    uint64_t caps, mode;
    // The bits that the user must accept, and those that it gets if it offers them.
    int mr_mode, optional_mr_mode;
    size_t key_bytes, data_bytes, inject_bytes, eager_bytes;
    size_t longest_send, longest_transfer, queue_depth;
    bool can_order;
    // Each message in a multi-receive buffer takes this much more room.
    size_t multi_receive_overhead;
};

static inline bool is_efa_direct(const struct profile *profile) {
    return strcmp(profile->fabric, "efa-direct") == 0;
}

// An endpoint's address. The descriptors are those of its process.
struct name {
    uint64_t serial;
    int32_t process, inbox, bell, adapter;
    uint64_t check;
};

struct domain {
    struct fid_domain fid;
    const struct profile *profile;
    pthread_mutex_t lock;
    bool is_thread_safe, has_shared_memory;
    uint64_t caps, network, last_key;
    int mr_mode, adapter, children;
    LIST_HEAD(region_list, region) regions;
    LIST_HEAD(endpoint_list, endpoint) endpoints;
};

struct region {
    struct fid_mr fid;
    LIST_ENTRY(region) link;
    struct domain *domain;
    struct endpoint *endpoint;
    uint64_t start, length, access, key;
    bool is_enabled;
    int receives, transmits;
};

struct addresses {
    struct fid_av fid;
    struct domain *domain;
    struct name *names;
    size_t count;
    int users;
};

// An event queue. Nothing is ever written to it.
struct events {
    struct fid_eq fid;
    int users;
};

// Something that the user has posted, or an answer to a peer.
struct operation {
    TAILQ_ENTRY(operation) link;
    struct endpoint *endpoint;
    enum { RECEIVE, SEND, READ, WRITE, READ_ANSWER, ACKNOWLEDGEMENT } kind;
    uint64_t id, flags, data, address, key;
    char *buffer, *copy;
    size_t length, done;
    struct region *region;
    void *context;
    // Whether it has had its last completion.
    bool is_spent;
    // The completions that the user has still to read.
    int unread;
    int cause;
};
TAILQ_HEAD(operations, operation);

struct completion {
    TAILQ_ENTRY(completion) link;
    struct fi_cq_err_entry entry;
    struct operation *operation;
    // How many more polls pass before it shows.
    int delay;
};

struct queue {
    struct fid_cq fid;
    struct domain *domain;
    size_t entry_bytes;
    int bell[2], users;
    bool can_wait;
    TAILQ_HEAD(completion_list, completion) completions;
};

struct endpoint {
    struct fid_ep fid;
    LIST_ENTRY(endpoint) link;
    struct domain *domain;
    struct queue *transmit_queue, *receive_queue;
    struct addresses *addresses;
    struct events *events;
    struct name name;
    struct inbox *inbox;
    uint64_t caps, transmit_flags, receive_flags, last_id, last_released;
    bool is_enabled, is_ordered;
    size_t min_multi_receive, transmits, receives;
    unsigned posts, refusals, polls_owed, random;
    struct operations posted;
    TAILQ_HEAD(arrival_list, arrival) arrivals;
    LIST_HEAD(peer_list, peer) peers;
};

// The provider's own error numbers.
enum { NO_CAUSE, UNREACHABLE, OTHER_NETWORK, BAD_KEY, UNKNOWN_INITIATOR };

#define EXPORTED __attribute__((visibility("default")))

// cppcheck cannot parse the loops of <sys/queue.h>.
#define EACH_IN_LIST(item, list) for (item = LIST_FIRST(list); item; item = LIST_NEXT(item, link))
#define EACH_IN_QUEUE(item, list)                                                                  \
    for (item = TAILQ_FIRST(list); item; item = TAILQ_NEXT(item, link))

// Ends the process unless the condition holds. `rule` is one word, by which tests know it.
#define REQUIRE(condition, rule, ...) ((condition) ? (void)0 : broken(rule, __VA_ARGS__))
__attribute__((noreturn, format(printf, 2, 3))) void broken(const char *rule, const char *, ...);

// Holds the domain's lock to the end of the block.
#define ENTER(which) struct domain *entered __attribute__((cleanup(leave))) = enter(which)
struct domain *enter(struct domain *domain);
void leave(struct domain **domain);

void *zeroed(size_t bytes);
bool has_fault(const char *fault);
extern struct strict_counts strict_counts;

// profiles.c
const struct profile *profile_of(const struct fi_info *info);
int adapter_of(const struct fi_info *info);

// domain.c
int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

// regions.c
extern struct fi_ops_mr registration_ops;
bool lock_memory(int64_t bytes);
struct region *local_region(struct endpoint *, void *descriptor, const void *buffer, size_t length,
                            uint64_t access);
char *remote_bytes(struct endpoint *, uint64_t key, uint64_t address, size_t length,
                   uint64_t access);

// endpoint.c
int open_endpoint(struct fid_domain *, struct fi_info *, struct fid_ep **, void *context);

// post.c
extern struct fi_ops_msg message_ops;
extern struct fi_ops_rma rma_ops;
void give_back(struct operation *operation);
void release_region(struct operation *operation);
void retire(struct operation *operation);

// queue.c
int open_queue(struct fid_domain *, struct fi_cq_attr *, struct fid_cq **, void *context);
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
struct completion *complete(struct operation *operation, int error, int cause);
void forget_completions(struct queue *queue, const struct endpoint *endpoint);

// wire.c
void open_inbox(struct endpoint *endpoint);
void close_inbox(struct endpoint *endpoint);
void transmit(struct operation *operation, const struct name *to);
void abort_transmits(struct endpoint *endpoint, const struct region *region);
void progress(struct endpoint *endpoint);
bool prepare_to_sleep(struct endpoint *endpoint);

#endif
