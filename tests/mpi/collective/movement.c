// Every collective that moves data, in every form, with type maps that differ between the ranks.
// The sizes lie on both sides of each threshold in collective/selection.rs; the rest is seeded.
// @ranks 1 2 3 5 8
#include "movement.h"

int main(void) {
    test_start();
    make_layout_types();
    struct team team = one_group();
    run_movements(&team, 1);
    MPI_Comm_free(&team.comm);
    free_layout_types();
    return test_finish();
}
