// Overlapping operations of every kind deliver every byte, with no warning. The argument is a seed.
// @ranks 2 5
// @on shm two-copy tcp mixed in-memory connected rxe siw one-socket ofi-efa ofi-cxi ofi-opx ofi-rxd ofi-mixed ofi-verbs
// @long ofi-cxi ofi-opx ofi-rxd ofi-verbs
// @args 1
// @args 2
#include "mixed.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    mixed_start(atoi(argv[1]));
    for (int round = 0; round < (in_lab() ? 10 : 150); round++) mixed_round(NULL);
    return mixed_finish();
}
