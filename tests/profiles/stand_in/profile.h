// A stand-in for libibverbs and librdmacm that makes the lab's rxe device act as other hardware.
//
// It is preloaded into a job that uses the installed Weft. TEST_PROFILE names one of the hosts in
// profiles.c. TEST_UNDO names a workaround of Weft's, which is then undone before the device sees
// the request. What the device grants and refuses is added to the file $TEST_PROFILE_LOG.HOST.
#ifndef PROFILE_H
#define PROFILE_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_DEVICES = 2, MOST_PORTS = 2, MOST_GIDS = 4, MOST_KEYS = 3, NONE = -1 };

enum link { ROCE, INFINIBAND, IWARP, UNKNOWN_LINK };
enum state { ACTIVE, DOWN, AWAITS_SUBNET_MANAGER, AWAITS_HYPERVISOR };
// The two IPv4 networks are those of the guests' first rail and of their management link.
enum network { NO_GID, LINK_LOCAL, RAIL, MANAGEMENT };

struct gid {
    enum network network;
    int index[2]; // on node1 and on node2
    bool is_v1, leads_nowhere;
};

struct port {
    const char *rate; // NULL where the device has no such port
    enum link link;
    enum state state;
    bool leads_nowhere;
    struct gid gids[MOST_GIDS];
    // InfiniBand only.
    bool needs_route_header, admits_it, has_ipoib;
    uint16_t keys[2][MOST_KEYS]; // on node1 and on node2; by default, full membership of 0x7fff
    uint16_t only_partition;     // the one that the switches let through, if not all
};

// A limit of 0 is rxe's own.
struct device {
    const char *name;
    uint32_t vendor, part;
    int contexts, queue_pairs, queue_depth, buffers_in_request, regions, reads_out, reads_in;
    int inline_bytes; // with NONE, any size is accepted and none is granted
    uint64_t region_bytes;
    uint32_t message_bytes;
    bool lacks_shared_queues, lacks_atomics, lacks_reliable_connections, lacks_datagrams;
    struct port ports[MOST_PORTS];
};

enum flaw {
    NO_FLAW,
    NO_LIBIBVERBS,
    NO_LIBRDMACM,
    NO_PROVIDER,
    NO_VERBS_MODULE,
    NODE_FORBIDDEN,
    RDMA_CM_CANNOT_RESOLVE,
    RDMA_CM_RESOLVES_LATE,
    ARP_IS_SLOW,
    KERNEL_IS_OLD,
    SUBNET_MANAGER_IS_LATE,
    FLIPS_A_BIT,
};

struct profile {
    const char *name;
    enum flaw flaw;
    struct device devices[MOST_DEVICES];
};

// While this file exists, a guest's devices have had a fatal error and are being reset.
#define RESET_FILE "/run/device-reset"

#pragma GCC visibility push(hidden)

// profiles.c
const struct profile *this_profile(void);
// 1 or 2.
int this_node(void);
// A folder of this guest's that all ranks with this profile share.
const char *profile_folder(void);
bool is_undone(const char *workaround);
uint16_t partition_key(const struct port *port, int index);
__attribute__((format(printf, 1, 2))) void record(const char *format, ...);

// loader.c
void *real_function(const char *name);
#define REAL(function) ((__typeof__(&function))real_function(#function))

#pragma GCC visibility pop

#endif
