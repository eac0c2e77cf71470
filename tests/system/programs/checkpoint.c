// Waits for a signal, then checkpoints: `checkpoint ENDING`. Each rank prints `ready`, and
// `saved R` when it is done. The handler runs only once, as with System V's `signal`.
//
// In `together` the ranks take 3 s, then reduce and finalize. In the others the last rank is
// done at once, and does what ENDING says: `exit`, `abort` or `crash`. In `unheard` it exits, and
// the others then send to it.
#include <signal.h>
#include <unistd.h>

#include "../../mpi/check.h"

static volatile sig_atomic_t is_signalled;

static void take_note(int signal) { is_signalled = signal; }

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    struct sigaction action = {.sa_handler = take_note, .sa_flags = SA_RESETHAND};
    sigaction(SIGHUP, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    test_start();
    // So that each rank has a connection to the one that leaves first.
    for (int root = 0; root < world_size; root++) {
        int all[16];
        MPI_Gather(&root, 1, MPI_INT, all, 1, MPI_INT, root, MPI_COMM_WORLD);
    }
    puts("ready");
    while (!is_signalled) usleep(10000);
    if (world_rank == world_size - 1) {
        if (!strcmp(argv[1], "exit") || !strcmp(argv[1], "unheard")) exit(1);
        if (!strcmp(argv[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 42);
        if (!strcmp(argv[1], "crash")) raise(SIGSEGV);
    }
    for (int step = 0; step < 30; step++) {
        usleep(100000);
        if (step == 5 && !strcmp(argv[1], "unheard"))
            MPI_Send(&step, 1, MPI_INT, world_size - 1, 0, MPI_COMM_WORLD);
    }
    if (!strcmp(argv[1], "together")) {
        int one = 1, sum;
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(sum, world_size);
    }
    // A file too, for where the launcher is gone.
    char name[32];
    snprintf(name, sizeof name, "saved.%d", world_rank);
    FILE *file = fopen(name, "w");
    CHECK(file != NULL);
    fclose(file);
    MPI_Finalize();
    printf("saved %d\n", world_rank);
    return 0;
}
