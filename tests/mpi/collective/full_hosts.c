// Trees of two levels in shared memory, and between hosts the algorithms that need many ranks on
// each.
// @ranks 64
// @on shm
// @timeout 240
// @env WEFT_SHARED_COLLECTIVES_AFTER=0
// @args 1
// @args 5
#include "movement.h"
#include "reduction.h"

// Broadcasts in pieces, and allreduces in slices, in rings of each length, and in two segments.
static void check_middling(const struct team *team) {
    for (enum form form = BLOCKING; form <= NONBLOCKING; form++) {
        for (int units = 701; units < 20000; units *= 5) {
            struct movement m = next_movement(team, units, EVEN, 0);
            m.form = form;
            check_bcast(&m);
        }
        for (int shape = 0; shape < LENGTH(shapes); shape++) {
            int count = shape ? 3 * KIB + 1 : 13 * KIB + 1;
            enum operation operation = shape ? USER_SUM : BUILT_IN_SUM;
            struct reduction r = {team, 1, count, operation, shape, form, shape % 2};
            check_allreduce(&r);
            for (r.count = 37; r.count < 1000; r.count = 4 * r.count + 101) check_allreduce(&r);
        }
    }
}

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
    check_middling(&team);
    MPI_Comm_free(&team.comm);
    free_operations();
    free_layout_types();
    return test_finish();
}
