// A rank may start other programs while its memory is registered.
// @ranks 2
// @on rxe
// @abi standard
#include "rdma.h"

static void fork_and_run_a_program(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        execl("/bin/true", "true", (char *)NULL);
        _exit(1);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

int main(void) {
    test_start();
    for (int round = 0; round < 3; round++) pass_messages(1, fork_and_run_a_program);
    return test_finish();
}
