// Every collective, with checked data, at sizes that suit the small algorithms and the large ones.
#include "../../mpi/collective/movement.h"
#include "../../mpi/collective/reduction.h"

int main(void) {
    test_start();
    make_layout_types();
    make_operations();
    struct team team = one_group();
    for (int call = 0; call < 2; call++) MPI_Barrier(team.comm);
    const int units[] = {0, 1, 30, 700}, counts[] = {0, 1, 100, 3001, 17000};
    for (int i = 0; i < LENGTH(units); i++) check_all(&team, units[i]);
    for (int i = 0; i < LENGTH(counts); i++) check_reductions(&team, counts[i]);
    run_long_broadcasts(&team);
    MPI_Comm_free(&team.comm);
    free_operations();
    free_layout_types();
    return test_finish();
}
