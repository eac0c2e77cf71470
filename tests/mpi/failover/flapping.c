// Mixed traffic on two rails is right while a rail goes down for 0.1 s, five times. The argument
// is a seed, which also picks the rails, their ends and the times.
// @ranks 2
// @on rxe siw
// @long siw
// @abi standard
// @env WEFT_TCP_INTERFACE=eth0 WEFT_RDMA_ACK_TIMEOUT=14
// @args 1
// @prints passed on 2 ranks
#include "../stress/mixed.h"
#include "rails.h"

enum { FLAPS = 5 };

// Each guest makes its share of the flaps, in a process of its own.
static void flap(uint64_t seed) {
    for (int i = 0; i < FLAPS; i++) {
        char command[200];
        int node = 1 + draw(&seed, 2), link = 1 + draw(&seed, 2);
        usleep(500000 + draw(&seed, 1000000));
        snprintf(command, sizeof command, "ip link set eth%d down; sleep 0.1; ip link set eth%d up",
                 link, link);
        if (node == lab_node()) shell(command);
    }
    _exit(0);
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    change("/run/bin/rail add 1", "ip link set eth1 up; /run/bin/rail remove 1");
    mixed_start(atoi(argv[1]));
    await_rails(2);
    pid_t flapper = fork();
    CHECK(flapper >= 0);
    if (flapper == 0) flap(mixed.seed);
    for (int is_over = 0, are_all_over = 0, status; !are_all_over;) {
        mixed_round(NULL);
        if (!is_over && waitpid(flapper, &status, WNOHANG) == flapper) {
            CHECK_EQ(status, 0);
            is_over = 1;
        }
        MPI_Allreduce(&is_over, &are_all_over, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    mixed_round(NULL);
    return mixed_finish();
}
