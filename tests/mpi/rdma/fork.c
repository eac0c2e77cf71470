// A rank may fork while its memory is registered, whether the child starts a program or lingers.
// @ranks 2
// @on rxe-connected
// @env WEFT_RDMA_EAGER_LIMIT=128K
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

// No receive has been posted, so the buffer stays registered while the child reads it.
static void fork_and_read_a_message(void) {
    enum { BYTES = 300000 };
    char *out = allocate(BYTES), *in = allocate(BYTES);
    int other = 1 - world_rank, status;
    MPI_Request request;
    fill_pattern(out, BYTES, world_rank);
    MPI_Isend(out, BYTES, MPI_BYTE, other, 1, MPI_COMM_WORLD, &request);
    pid_t child = fork();
    if (child == 0) _exit(pattern_holds_until(out, BYTES, world_rank) != BYTES);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(in, BYTES, MPI_BYTE, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, BYTES, other);
}

int main(void) {
    test_start();
    pass_messages(1, NULL);
    pass_messages(1, fork_and_run_a_program);
    fork_and_read_a_message();
    pass_messages(1, fork_and_linger);
    pass_messages(1, NULL);
    CHECK(kill(lingering, SIGKILL) == 0 && waitpid(lingering, NULL, 0) == lingering);
    return test_finish();
}
