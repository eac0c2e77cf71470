// More peers than fit in one window of requests, and trees five levels deep.
// @ranks 19
// @on shm
#include "movement.h"
#include "reduction.h"

int main(void) {
    test_start();
    make_layout_types();
    make_operations();
    struct team teams[] = {one_group(), two_groups()};
    for (int i = 0; i < LENGTH(teams); i++) {
        run_movements(&teams[i], 0);
        check_reductions(&teams[i], 100);
        check_reductions(&teams[i], 2 * KIB + 1);
        MPI_Comm_free(&teams[i].comm);
    }
    free_operations();
    free_layout_types();
    return test_finish();
}
