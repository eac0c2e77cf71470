// A port goes down at either end, and comes back. Its traffic takes the other rail meanwhile.
// @ranks 2
// @on rxe
// @abi standard
// @env WEFT_TCP_INTERFACE=eth0
// @args 1
// @args 2
// @prints rxe0 port 1 is down; its traffic moves to another rail
// @prints rxe0 port 1 is up, and in use again
#include "rails.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    return cut_and_mend(atoi(argv[1]), "ip link set eth1 down", "ip link set eth1 up");
}
