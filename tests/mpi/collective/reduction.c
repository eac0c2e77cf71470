// Every reduction in every form, with operations that do and do not commute, and with datatypes
// that have gaps or run backwards. The counts lie on both sides of each threshold in
// collective/selection.rs; the rest is seeded.
// @ranks 1 2 3 5 8
#include "reduction.h"

int main(void) {
    test_start();
    make_operations();
    struct team team = one_group();
    const int counts[] = {0,       1,           world_size,           2 * KIB,          2 * KIB + 1,
                          8 * KIB, 8 * KIB + 1, world_size * KIB - 1, world_size * KIB, 10007};
    for (int i = 0; i < LENGTH(counts); i++) check_reductions(&team, counts[i]);
    for (int i = 0; i < (in_lab() ? 2 : 8); i++)
        check_reductions(&team, (int)(mix(i, 4) % (8 << i)));
    MPI_Comm_free(&team.comm);
    free_operations();
    return test_finish();
}
