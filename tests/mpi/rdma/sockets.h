// A pair of ranks has a TCP connection only while it has, or is making, a reliable one.
#ifndef SOCKETS_H
#define SOCKETS_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { MOST_DESCRIPTORS = 256, MOST_CONNECTIONS = 1024 };

// Returns how many different TCP connections this rank has had at its calls so far.
static inline int note_connections(void) {
    static ino_t seen[MOST_CONNECTIONS];
    static int count;
    for (int descriptor = 3; descriptor < MOST_DESCRIPTORS; descriptor++) {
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
    return count;
}

#endif
