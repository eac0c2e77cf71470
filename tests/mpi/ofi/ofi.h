// Evidence of what carried a job's data that does not come from Weft.
#ifndef OFI_H
#define OFI_H

#include "../../profiles/fabric/counts.h"
#include "../check.h"
#include <dirent.h>
#include <dlfcn.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

static inline int is_strict(void) { return getenv("TEST_FABRIC") != NULL; }

static inline const struct strict_counts *counts(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s/libstrict-fi.so", getenv("FI_PROVIDER_PATH"));
    void *provider = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    CHECK_MSG(provider, "the strict provider is not loaded");
    return dlsym(provider, "strict_counts");
}

// Lets Weft use TCP too, so that a test shows a choice. Call it before test_start.
static inline void permit_tcp(void) {
    char transports[64];
    snprintf(transports, sizeof transports, "%s,tcp", getenv("WEFT_TRANSPORTS"));
    setenv("WEFT_TRANSPORTS", transports, 1);
}

// Keeps the `tcp` provider to ports that the kernel hands to nobody else. Call it before
// test_start.
enum { FIRST_PORT = 20000, LAST_PORT = 29999 };
static inline void mark_provider_sockets(void) {
    setenv("FI_TCP_PORT_LOW_RANGE", "20000", 1), setenv("FI_TCP_PORT_HIGH_RANGE", "29999", 1);
}

struct connections {
    int count;
    long bytes_received;
};

static inline int is_marked(const struct sockaddr_in6 *address) {
    // The port is at the same place in both families.
    return ntohs(address->sin6_port) >= FIRST_PORT && ntohs(address->sin6_port) <= LAST_PORT;
}

// This rank's TCP connections: the provider's, or else Weft's own.
static inline struct connections tcp_connections(int of_provider) {
    struct connections found = {0};
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors);
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        int socket = atoi(entry->d_name);
        struct sockaddr_in6 ours, theirs;
        struct tcp_info info;
        if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) ||
            getsockname(socket, (void *)&ours, &(socklen_t){sizeof ours}) ||
            getpeername(socket, (void *)&theirs, &(socklen_t){sizeof theirs}))
            continue;
        if ((is_marked(&ours) || is_marked(&theirs)) != of_provider) continue;
        found.count++, found.bytes_received += info.tcpi_bytes_received;
    }
    closedir(descriptors);
    return found;
}

static inline long sum_over_ranks(long number) {
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return number;
}

#endif
