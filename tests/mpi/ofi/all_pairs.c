// Talking to every rank takes no more sockets than talking to two.
// @ranks 12
// @on ofi-efa
#include "../rdma/rdma.h"
#include "ofi.h"

static int count_sockets(void) {
    int count = 0, type;
    for (int socket = 0; socket < 1024; socket++)
        count += !getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return count;
}

int main(void) {
    permit_tcp();
    test_start();
    pass_messages(1, NULL);
    int sockets = count_sockets();
    for (int distance = 2; distance < world_size; distance++) pass_messages(distance, NULL);
    CHECK_MSG(count_sockets() <= sockets, "%d sockets became %d", sockets, count_sockets());
    CHECK_EQ(tcp_connections(0).count, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return test_finish();
}
