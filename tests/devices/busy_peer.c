// A rank stays outside MPI, with messages under way, for longer than a dead path takes to be
// noticed. There is no warning, and nothing is lost.
// @ranks 2
// @on siw
// @abi standard
#include "../mpi/rdma/rdma.h"

static void stay_away(void) { sleep(16); }

int main(void) {
    test_start();
    pass_messages(1, NULL);
    pass_messages(1, world_rank == 1 ? stay_away : NULL);
    return pass_messages_and_finish();
}
