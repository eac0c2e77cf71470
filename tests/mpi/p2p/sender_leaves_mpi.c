// Small messages arrive though their sender makes no further MPI call: nothing that connects,
// coalesces or waits for room may depend on one.
// @ranks 2
// @on shm inbox tcp rxe siw
// @timeout 40
#include "p2p.h"

int main(void) {
    // The first burst has to open the connection as well.
    static const int bursts[] = {1, 1, 40, 2000};
    test_start();
    for (int burst = 0; burst < LENGTH(bursts); burst++) {
        for (int i = 0; i < bursts[burst]; i++) {
            if (world_rank == 0) send_pattern(16, 1, burst, i);
            else receive_pattern(16, 0, burst, i);
        }
        if (world_rank == 0) await_mark(burst);
        else leave_mark(burst);
    }
    return test_finish();
}
