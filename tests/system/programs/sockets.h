// Finds a rank's connections to the other hosts of cluster.bash.
#include <arpa/inet.h>
#include <sys/socket.h>

static int has_remote_peer(int descriptor) {
    struct sockaddr_storage storage;
    socklen_t len = sizeof storage;
    if (getpeername(descriptor, (struct sockaddr *)&storage, &len) != 0) return 0;
    const unsigned char *address = NULL;
    if (storage.ss_family == AF_INET)
        address = (unsigned char *)&((struct sockaddr_in *)&storage)->sin_addr;
    if (storage.ss_family == AF_INET6)
        address = ((struct sockaddr_in6 *)&storage)->sin6_addr.s6_addr + 12;
    // The addresses of the nodes. A launcher's own sockets lead to loopback or the head.
    return address && address[0] == 198 && address[3] != 254;
}

static int count_connections(void) {
    int connections = 0;
    for (int descriptor = 3; descriptor < 2048; descriptor++)
        connections += has_remote_peer(descriptor);
    return connections;
}
