// Though TCP is allowed, libfabric carries every byte, and Weft opens no connection of its own.
// @ranks 2
// @on ofi-tcp ofi-rxd ofi-tcp-2 ofi-rxd-2 ofi-efa ofi-cxi ofi-opx ofi-verbs
// @long ofi-tcp-2 ofi-rxd-2
#include "../rdma/rdma.h"
#include "ofi.h"

// Each rank sends at least BYTES in one call of pass_messages.
enum { ROUNDS = 4, BYTES = 500000, LONG = 2 * MIB };

static long number_in(const char *path, const char *format) {
    char line[512];
    long number = -1;
    FILE *file = fopen(path, "r");
    CHECK_MSG(file, "cannot read %s", path);
    while (fgets(line, sizeof line, file) && sscanf(line, format, &number) != 1) continue;
    fclose(file);
    CHECK(number >= 0);
    return number;
}

// The most bytes that the provider can have moved so far, by the kernel's count or its own.
static long bytes_carried(void) {
    const char *provider = getenv("FI_PROVIDER");
    if (is_strict()) return counts()->bytes_sent + counts()->bytes_read + counts()->bytes_written;
    if (strcmp(provider, "tcp") == 0) return tcp_connections(1).bytes_received;
    // The `udp` provider's datagrams fit an Ethernet frame, and the lab's packets a jumbo frame.
    if (strstr(provider, "udp")) return 1472 * number_in("/proc/net/snmp", "Udp: %ld");
    return 4096 * number_in("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts", "%ld");
}

static void a_reused_buffer_moves_in_place(void) {
    void *buffer = allocate(LONG);
    long before = 0;
    for (int round = 0; round < ROUNDS; round++) {
        // Only the last round counts, since Weft may copy a buffer that it has not seen before.
        before = counts()->bytes_read + counts()->bytes_written;
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank == 0) MPI_Send(buffer, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(sum_over_ranks(counts()->bytes_read + counts()->bytes_written - before), LONG);
}

int main(void) {
    permit_tcp(), mark_provider_sockets();
    test_start();
    long before = bytes_carried();
    for (int round = 0; round < ROUNDS; round++) pass_messages(1, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    long carried = sum_over_ranks(bytes_carried() - before);
    CHECK_MSG(carried >= world_size * ROUNDS * BYTES, "only %ld bytes were carried", carried);
    CHECK_EQ(tcp_connections(0).count, 0);
    if (is_strict()) a_reused_buffer_moves_in_place();
    return test_finish();
}
