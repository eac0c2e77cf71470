// Every collective in every form between two groups, of equal and of different sizes.
// @ranks 2 3 5 8
#include "movement.h"
#include "reduction.h"

int main(void) {
    test_start();
    make_layout_types();
    make_operations();
    struct team team = two_groups();
    run_movements(&team, 1);
    const int counts[] = {0, 1, 30, 1000, 8 * KIB + 1};
    for (int i = 0; i < LENGTH(counts); i++) check_reductions(&team, counts[i]);
    MPI_Comm_free(&team.comm);
    free_operations();
    free_layout_types();
    return test_finish();
}
