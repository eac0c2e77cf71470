// The hosts that the stand-in can imitate.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile.h"

#define RATE_25 "25 Gb/sec (1X EDR)"
#define RATE_56 "56 Gb/sec (4X FDR)"
#define USUAL_GIDS .gids = {{LINK_LOCAL, {0, 0}}, {RAIL, {1, 1}}}
#define ROCE_PORT {RATE_25, ROCE, USUAL_GIDS}
#define INFINIBAND_PORT {RATE_56, INFINIBAND}
#define QEDR .vendor = 0x1077, .part = 32880, .contexts = 4, .buffers_in_request = 4
#define PVRDMA                                                                                     \
    "vmw_pvrdma0", .vendor = 0x15ad, .part = 2080, .lacks_atomics = true, .inline_bytes = NONE,    \
        .queue_depth = 1024, .buffers_in_request = 16, .region_bytes = UINT32_MAX,                 \
        .reads_out = 128, .reads_in = 16
#define PVRDMA_RATE "2.5 Gb/sec (1X SDR)"

static const struct profile profiles[] = {
    // The five founding cases.
    {"qedr",
     NO_FLAW,
     {{"qedr0", QEDR, .inline_bytes = 128, .ports = {ROCE_PORT}},
      {"qedr1", QEDR, .ports = {{RATE_25, ROCE, DOWN}}}}},
    {"mlx4_both_fabrics",
     NO_FLAW,
     {{"mlx4_0", .vendor = 0x02c9,
       .ports = {INFINIBAND_PORT,
                 {"40 Gb/sec (4X QDR)", ROCE,
                  .gids = {{LINK_LOCAL, {0, 0}, .is_v1 = true}, {RAIL, {1, 1}, .is_v1 = true}}}}}}},
    {"virtual_function",
     NO_FLAW,
     {{"mlx5_0", .vendor = 0x02c9, .part = 4114,
       .ports = {{RATE_56, INFINIBAND, .needs_route_header = true}}}}},
    {"virtual_function_that_says_so",
     NO_FLAW,
     {{"mlx5_0", .vendor = 0x02c9, .part = 4114,
       .ports = {{RATE_56, INFINIBAND, .needs_route_header = true, .admits_it = true}}}}},
    {"pvrdma",
     NO_FLAW,
     {{PVRDMA,
       .ports = {{PVRDMA_RATE, ROCE,
                  .gids = {{LINK_LOCAL, {0, 0}, .leads_nowhere = true}, {RAIL, {1, 1}}}}}}}},
    {"pvrdma_without_vmkernel",
     NO_FLAW,
     {{PVRDMA, .ports = {{PVRDMA_RATE, ROCE, AWAITS_HYPERVISOR, .gids = {{LINK_LOCAL, {0, 0}}}}}}}},
    {"early_roce",
     NO_FLAW,
     {{"mlx4_0", .vendor = 0x02c9,
       .ports = {{"10 Gb/sec (1X QDR)", ROCE, .gids = {{LINK_LOCAL, {0, 0}, .is_v1 = true}}}}}}},

    // Devices that work.
    {"roce", NO_FLAW, {{"card0", .ports = {ROCE_PORT}}}},
    {"roce_v1",
     NO_FLAW,
     {{"card0", .ports = {{RATE_25, ROCE, .gids = {{RAIL, {0, 0}, .is_v1 = true}}}}}}},
    {"infiniband", NO_FLAW, {{"card0", .ports = {INFINIBAND_PORT}}}},
    {"ipoib", NO_FLAW, {{"card0", .ports = {{RATE_56, INFINIBAND, .has_ipoib = true}}}}},
    {"no_shared_queues",
     NO_FLAW,
     {{"irdma0", .lacks_shared_queues = true, .inline_bytes = 101, .ports = {ROCE_PORT}}}},
    {"no_datagrams", NO_FLAW, {{"card0", .lacks_datagrams = true, .ports = {ROCE_PORT}}}},
    {"meagre",
     NO_FLAW,
     {{"card0", .queue_depth = 16, .inline_bytes = 48, .message_bytes = 65536, .reads_out = 1,
       .reads_in = 1, .ports = {{"unknown", ROCE, USUAL_GIDS}}}}},
    {"gid_gaps",
     NO_FLAW,
     {{"mlx5_0",
       .ports = {{RATE_25, ROCE,
                  .gids = {{MANAGEMENT, {4, 6}, .leads_nowhere = true}, {RAIL, {7, 9}}}}}}}},
    {"partitioned",
     NO_FLAW,
     {{"mlx5_0", .ports = {{RATE_56, INFINIBAND, .only_partition = 5,
                            .keys = {{0x7fff, 0x0005}, {0x7fff, 0x8009, 0x8005}}}}}}},
    {"v2_is_dropped",
     NO_FLAW,
     {{"card0", .ports = {{RATE_25, ROCE,
                           .gids = {{RAIL, {2, 2}, .is_v1 = true},
                                    {RAIL, {3, 3}, .leads_nowhere = true}}}}}}},
    {"two_cards_one_subnet",
     NO_FLAW,
     {{"card0", .ports = {{RATE_25, ROCE, .leads_nowhere = true, .gids = {{RAIL, {0, 0}}}}}},
      {"card1", .ports = {{RATE_25, ROCE, .gids = {{RAIL, {0, 0}}}}}}}},
    {"separate_fabrics",
     NO_FLAW,
     {{"storage0", .ports = {{RATE_56, INFINIBAND, .leads_nowhere = true}}},
      {"compute0", .ports = {INFINIBAND_PORT}}}},
    {"old_kernel", KERNEL_IS_OLD, {{"card0", .ports = {ROCE_PORT}}}},
    {"flips_a_bit", FLIPS_A_BIT, {{"card0", .ports = {ROCE_PORT}}}},
    {"slow_arp", ARP_IS_SLOW, {{"card0", .ports = {ROCE_PORT}}}},
    {"rdma_cm_resolves_late", RDMA_CM_RESOLVES_LATE, {{"card0", .ports = {ROCE_PORT}}}},
    {"rdma_cm_cannot_resolve", RDMA_CM_CANNOT_RESOLVE, {{"card0", .ports = {ROCE_PORT}}}},
    {"three_regions", NO_FLAW, {{"card0", .regions = 3, .ports = {ROCE_PORT}}}},
    {"four_queue_pairs", NO_FLAW, {{"card0", .queue_pairs = 4, .ports = {ROCE_PORT}}}},
    {"one_context", NO_FLAW, {{"card0", .contexts = 1, .ports = {ROCE_PORT}}}},
    {"late_subnet_manager", SUBNET_MANAGER_IS_LATE, {{"card0", .ports = {INFINIBAND_PORT}}}},

    // Hosts on which RDMA cannot work.
    {.name = "no_device"},
    {"datagrams_only",
     NO_FLAW,
     {{"card0", .lacks_reliable_connections = true, .ports = {ROCE_PORT}}}},
    {"efa",
     NO_FLAW,
     {{"efa_0", .lacks_reliable_connections = true, .ports = {{RATE_25, UNKNOWN_LINK}}}}},
    {"no_libibverbs", NO_LIBIBVERBS, {{"card0", .ports = {ROCE_PORT}}}},
    {"iwarp_without_librdmacm", NO_LIBRDMACM, {{"card0", .ports = {{RATE_25, IWARP}}}}},
    {"no_provider", NO_PROVIDER, {{"newcard0", .ports = {ROCE_PORT}}}},
    {"provider_of_another_abi", NO_PROVIDER, {{"bnxt_re0", .ports = {ROCE_PORT}}}},
    {"no_verbs_module", NO_VERBS_MODULE, {{"card0", .ports = {ROCE_PORT}}}},
    {"node_forbidden", NODE_FORBIDDEN, {{"card0", .ports = {ROCE_PORT}}}},
    {"link_down", NO_FLAW, {{"card0", .ports = {{RATE_25, ROCE, DOWN}}}}},
    {"no_subnet_manager",
     NO_FLAW,
     {{"card0", .ports = {{RATE_56, INFINIBAND, AWAITS_SUBNET_MANAGER}}}}},
    {"empty_gid_table", NO_FLAW, {{"card0", .ports = {{RATE_25, ROCE}}}}},
};

const struct profile *this_profile(void) {
    static const struct profile *found;
    const char *name = getenv("TEST_PROFILE");
    for (size_t i = 0; !found && name && i < sizeof profiles / sizeof *profiles; i++)
        if (strcmp(profiles[i].name, name) == 0) found = &profiles[i];
    if (found) return found;
    fprintf(stderr, "TEST_PROFILE names no profile\n");
    abort();
}

int this_node(void) {
    char name[64] = {0};
    return gethostname(name, sizeof name - 1) == 0 && strcmp(name, "node2") == 0 ? 2 : 1;
}

const char *profile_folder(void) {
    static _Thread_local char folder[128];
    snprintf(folder, sizeof folder, "/run/profile-%s", this_profile()->name);
    return folder;
}

bool is_undone(const char *workaround) {
    const char *undone = getenv("TEST_UNDO");
    return undone && strcmp(undone, workaround) == 0;
}

uint16_t partition_key(const struct port *port, int index) {
    if (!port->keys[0][0]) return index == 0 ? 0xffff : 0;
    return index < MOST_KEYS ? port->keys[this_node() - 1][index] : 0;
}

void record(const char *format, ...) {
    const char *log = getenv("TEST_PROFILE_LOG");
    char path[256], line[256];
    if (!log) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    strcat(line, "\n");
    snprintf(path, sizeof path, "%s.node%d", log, this_node());
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line, strlen(line)) < 0) abort();
    close(file);
}
