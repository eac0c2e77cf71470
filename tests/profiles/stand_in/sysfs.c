// Shows Weft the profile's devices in sysfs. The real libraries still find rxe there.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profile.h"

#define DEVICES "/sys/class/infiniband"
#define VERBS_NODE_OWNER "/sys/class/infiniband_verbs/uverbs0/ibdev"
#define RAIL_ADDRESS "/sys/class/net/eth1/address"

// Writes `text` to a file of the made-up tree. With no text, the path ends in a slash.
__attribute__((format(printf, 2, 3))) static void put(const char *text, const char *format, ...) {
    char path[512];
    int start = snprintf(path, sizeof path, "%s", profile_folder());
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + start, sizeof path - start, format, arguments);
    va_end(arguments);
    for (char *slash = path + start; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
    if (!text) return;
    FILE *file = fopen(path, "w");
    if (!file) abort();
    fprintf(file, "%s\n", text);
    fclose(file);
}

// Every GID ends in the number of its guest, which is how verbs.c finds the peer.
static void put_roce_gid(const char *port, const struct gid *gid) {
    static const char *const starts[] = {[LINK_LOCAL] = "fe80:0000:0000:0000:5054:00ff:fe00:01",
                                         [RAIL] = "0000:0000:0000:0000:0000:ffff:0a01:00",
                                         [MANAGEMENT] = "0000:0000:0000:0000:0000:ffff:0a00:00"};
    char text[64];
    int index = gid->index[this_node() - 1];
    snprintf(text, sizeof text, "%s%02x", starts[gid->network], this_node());
    put(text, "%s/gids/%d", port, index);
    put(gid->is_v1 ? "IB/RoCE v1" : "RoCE v2", "%s/gid_attrs/types/%d", port, index);
}

static void put_infiniband_tables(const char *path, const struct port *port) {
    char text[64];
    snprintf(text, sizeof text, "fe80:0000:0000:0000:0002:c903:0000:00%02x", this_node());
    put(text, "%s/gids/0", path);
    for (int index = 0; index < MOST_KEYS; index++) {
        snprintf(text, sizeof text, "0x%04x", partition_key(port, index));
        put(text, "%s/pkeys/%d", path, index);
    }
    snprintf(text, sizeof text, "80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:%02x",
             this_node());
    if (port->has_ipoib) put(text, RAIL_ADDRESS);
}

static void put_port(const struct device *device, int number) {
    static const char *const links[] = {"Ethernet", "InfiniBand", "Ethernet", "Unknown"};
    static const char *const states[] = {"4: ACTIVE", "1: DOWN", "2: INIT", "1: DOWN"};
    const struct port *port = &device->ports[number - 1];
    char path[128];
    snprintf(path, sizeof path, DEVICES "/%s/ports/%d", device->name, number);
    put(port->link == IWARP ? "4: RNIC" : "1: CA", DEVICES "/%s/node_type", device->name);
    put(links[port->link], "%s/link_layer", path);
    put(states[port->state], "%s/state", path);
    put(port->state == DOWN ? "2: Polling" : "5: LinkUp", "%s/phys_state", path);
    put(port->rate, "%s/rate", path);
    put("0000:0000:0000:0000:0000:0000:0000:0000", "%s/gids/0", path);
    if (port->link == INFINIBAND) put_infiniband_tables(path, port);
    if (port->link == IWARP) put("eth1", "%s/gid_attrs/ndevs/0", path);
    for (int i = 0; i < MOST_GIDS && port->gids[i].network; i++) put_roce_gid(path, &port->gids[i]);
}

// The first rank to get here builds the tree, and the others wait for it.
static void build_tree(void) {
    static _Thread_local bool is_built;
    const struct profile *profile = this_profile();
    if (is_built) return;
    mkdir(profile_folder(), 0777);
    int folder = open(profile_folder(), O_RDONLY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) != 0) abort();
    if (faccessat(folder, "sys", F_OK, 0) != 0) {
        put(NULL, DEVICES "/");
        for (int i = 0; i < MOST_DEVICES && profile->devices[i].name; i++)
            for (int port = 0; port < MOST_PORTS && profile->devices[i].ports[port].rate; port++)
                put_port(&profile->devices[i], port + 1);
        put("2: INIT", "/unmanaged");
        if (profile->flaw != NO_VERBS_MODULE) put(profile->devices[0].name, VERBS_NODE_OWNER);
    }
    close(folder);
    is_built = true;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *redirect(const char *path) {
    static _Thread_local char made_up[512];
    bool is_ours =
        strcmp(path, DEVICES) == 0 || strcmp(path, VERBS_NODE_OWNER) == 0 ||
        (starts_with(path, DEVICES "/") && !starts_with(path, DEVICES "/rxe")) ||
        (strcmp(path, RAIL_ADDRESS) == 0 && this_profile()->devices[0].ports[0].has_ipoib);
    if (!is_ours) return path;
    build_tree();
    // A late manager activates the port once a rank has looked at it five times.
    static int looks;
    if (this_profile()->flaw == SUBNET_MANAGER_IS_LATE && strstr(path, "/state") && looks++ < 5) {
        record("awaited a subnet manager");
        path = "/unmanaged";
    }
    snprintf(made_up, sizeof made_up, "%s%s", profile_folder(), path);
    return made_up;
}

DIR *opendir(const char *path) {
    DIR *(*real)(const char *) = real_function("opendir");
    return real(redirect(path));
}

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (starts_with(path, "/dev/infiniband/") && this_profile()->flaw == NODE_FORBIDDEN) {
        errno = EACCES;
        return -1;
    }
    return openat(AT_FDCWD, redirect(path), flags, mode);
}
