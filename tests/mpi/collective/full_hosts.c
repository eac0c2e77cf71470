// Trees of two levels in shared memory, and between hosts the algorithms that need many ranks on
// each.
// @ranks 64
// @on shm
// @env WEFT_SHARED_COLLECTIVES_AFTER=0
// @args 1
// @args 5
#include "movement.h"
#include "reduction.h"

// The argument is the number of hosts to pretend.
int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    setenv("WEFT_PRETEND_HOSTS", argv[1], 1);
    test_start();
    make_layout_types();
    make_operations();
    struct team team = one_group();
    for (int call = 0; call < 3; call++) MPI_Barrier(team.comm);
    check_all(&team, 1);
    check_all(&team, 100);
    check_reductions(&team, 3);
    check_reductions(&team, 2 * KIB + 1);
    MPI_Comm_free(&team.comm);
    free_operations();
    free_layout_types();
    return test_finish();
}
