// Rank 2 dies in the midst of an accumulate on rank 0, through shared memory. A counter of one word
// goes on, and data that it may have torn is refused. It is stopped there first, and keeps its
// turn.
// @ranks 4
// @on shm mixed
// @deaths 1
// @args 1
// @args 3
#include "window_file.h"

enum { VICTIM = 2, ROUNDS = 200 };

static int pid;
static long *base;
static volatile long count_while_stopped = -1;

static void stop_and_die(int signal) {
    raise(SIGSTOP);
    die_at_signal(signal);
}

static void resume_victim(int signal) {
    (void)signal;
    count_while_stopped = *base;
    kill(pid, SIGCONT);
}

static int is_stopped(void) {
    char path[40], state = '?';
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file != NULL && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

int main(int count, char **arguments) {
    mortal_start();
    CHECK_EQ(count, 2);
    int len = atoi(arguments[1]);
    pid = getpid();
    long ones[3] = {1, 1, 1}, old[3];
    MPI_Win win = new_window(1, 3, &base);
    MPI_Bcast(&pid, 1, MPI_INT, VICTIM, MPI_COMM_WORLD);
    CHECK_OK(MPI_Win_lock_all(0, win));
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == VICTIM) {
        void *fatal = fatal_memory();
        signal(SIGSEGV, stop_and_die);
        MPI_Accumulate(fatal, len, MPI_LONG, 0, 0, len, MPI_LONG, MPI_SUM, win);
        FAIL("the accumulate has not read its data");
    }
    if (world_rank == 0) {
        while (!is_stopped()) usleep(1000);
        // From a signal, since this rank may by then wait for the latch with its engine locked.
        call_in(200000, resume_victim);
    }
    meet_survivors(VICTIM, 0);

    int done = 0;
    while (done < ROUNDS &&
           SUCCEEDS(MPI_Get_accumulate(ones, len, MPI_LONG, old, len, MPI_LONG, 0, 0, len, MPI_LONG,
                                       MPI_SUM, win)) &&
           SUCCEEDS(MPI_Win_flush(0, win)))
        done++;
    CHECK_EQ(done, len == 1 ? ROUNDS : 0);
    CHECK_OK(MPI_Fetch_and_op(ones, old, MPI_LONG, 1, 0, MPI_SUM, win));
    CHECK_OK(MPI_Win_flush(1, win));
    await_death(VICTIM);
    if (world_rank == 0) CHECK_EQ(count_while_stopped, 0);
    SUCCEEDS(MPI_Win_unlock_all(win));
    meet_survivors(VICTIM, 0);
    CHECK_EQ(*base, world_rank == 0 ? 3 * done : world_rank == 1 ? 3 : 0);
    CHECK_EQ(SUCCEEDS(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win)), len == 1);
    meet_survivors(VICTIM, 0);
    free_broken(win);
    return survivor_finish();
}
