// A rank may fork while its memory is registered, whether the child starts a program or lingers.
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

static pid_t lingering;

// While the child lives, the parent's first write to a shared page would give it a new one, which
// the device knows nothing of.
static void fork_and_linger(void) {
    lingering = fork();
    CHECK(lingering >= 0);
    if (lingering == 0) {
        sleep(60);
        _exit(0);
    }
}

int main(void) {
    test_start();
    pass_messages(1, NULL);
    pass_messages(1, fork_and_run_a_program);
    pass_messages(1, fork_and_linger);
    pass_messages(1, NULL);
    CHECK(kill(lingering, SIGKILL) == 0 && waitpid(lingering, NULL, 0) == lingering);
    return test_finish();
}
