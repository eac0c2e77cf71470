// Each rank has room for two connections, and is busy with one peer after another. Its data is
// right through promotions and demotions, while both rails lose 1% of their packets and then one is
// cut.
// @ranks 8
// @on rxe
// @long rxe
// @abi standard
// @env WEFT_CONNECTIONS=2 WEFT_TCP_INTERFACE=eth0 WEFT_RDMA_ACK_TIMEOUT=15
// @prints passed on 8
#include "../rdma/rdma.h"
#include "../rdma/sockets.h"

enum { BUDGET = 2, BURST = 70, SMALL_BYTES = 300 };

// Makes each rank busy with the one `distance` ahead.
static void pass_burst(int distance) {
    static char out[BURST][SMALL_BYTES], in[BURST][SMALL_BYTES];
    static uint64_t round;
    int from = (world_rank + world_size - distance) % world_size;
    MPI_Request requests[2 * BURST];
    round++;
    for (int i = 0; i < BURST; i++) {
        fill_pattern(out[i], SMALL_BYTES, (round * BURST + i) * world_size + world_rank);
        MPI_Irecv(in[i], SMALL_BYTES, MPI_BYTE, from, 1, MPI_COMM_WORLD, &requests[i]);
        MPI_Isend(out[i], SMALL_BYTES, MPI_BYTE, (world_rank + distance) % world_size, 1,
                  MPI_COMM_WORLD, &requests[BURST + i]);
    }
    for (int i = 0; i < 2 * BURST; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int i = 0; i < BURST; i++)
        CHECK_PATTERN(in[i], SMALL_BYTES, (round * BURST + i) * world_size + from);
}

static void cut_a_rail(void) {
    if (world_rank == 0) shell("ip link set eth1 down");
}

static void change_guest(void) {
    shell("/run/bin/rail add 1 && for link in eth1 eth2; do tc qdisc add dev $link root netem loss "
          "1%; done");
    afterwards(
        "for link in eth1 eth2; do tc qdisc delete dev $link root; done; ip link set eth1 up; "
        "/run/bin/rail remove 1; rm -r /run/promotion");
    shell("touch /run/promotion/ready");
}

int main(void) {
    lab_node();
    if (mkdir("/run/promotion", 0700) == 0) change_guest();
    while (access("/run/promotion/ready", F_OK) != 0) usleep(100000);
    test_start();
    for (int turn = 0; turn < 2; turn++)
        for (int distance = 1; distance < world_size; distance++) {
            pass_burst(distance);
            pass_messages(distance, turn == 1 && distance == 1 ? cut_a_rail : NULL);
            note_connections();
        }
    // More connections than fit at once show that some were given up for others.
    int made = note_connections(), most;
    MPI_Allreduce(&made, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    CHECK_MSG(most > BUDGET, "no rank has had over %d connections", most);
    return test_finish();
}
