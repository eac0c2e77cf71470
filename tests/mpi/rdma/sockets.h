// A pair of ranks has a TCP connection only while it has, or is making, a reliable one.
#ifndef SOCKETS_H
#define SOCKETS_H

#include "../check.h"
#include <dirent.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { MOST_CONNECTIONS = 1024 };

// Returns how many different TCP connections this rank has had at its calls so far.
static inline int note_connections(void) {
    static ino_t seen[MOST_CONNECTIONS];
    static int count;
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors);
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        int descriptor = atoi(entry->d_name);
        struct sockaddr_storage peer;
        socklen_t length = sizeof peer;
        struct stat socket;
        if (getpeername(descriptor, (struct sockaddr *)&peer, &length) != 0 ||
            fstat(descriptor, &socket) != 0)
            continue;
        int is_new = peer.ss_family == AF_INET || peer.ss_family == AF_INET6;
        for (int i = 0; i < count; i++) is_new &= seen[i] != socket.st_ino;
        if (is_new && count < MOST_CONNECTIONS) seen[count++] = socket.st_ino;
    }
    closedir(descriptors);
    return count;
}

#endif
