// Operations complete with no further call on their window: in other calls, while the
// program computes, and from several threads at once.
// @ranks 3
// @on shm tcp mixed in-memory connected
#include "window.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum action { PUT, GET, ACCUMULATE, ACTIONS };
enum pastime { COMPUTING, PROBING, PROBING_IN_THREADS, PASTIMES };
enum { COUNT = 1 << 17, BLOCK = 64, SECONDS = 20 };

static struct window window;
static enum pastime pastime;
static int is_strided;

static int value(int rank, int index) { return 1 + rank * COUNT + index; }

// Each action has a part of the window, in which a strided one skips every other block.
static int place(enum action action, int index) {
    return action * 2 * COUNT + (is_strided ? index + index / BLOCK * BLOCK : index);
}

static void await(const int *cell, int expected, enum action action) {
    int flag;
    for (time_t start = time(NULL); __atomic_load_n(cell, __ATOMIC_ACQUIRE) != expected;) {
        CHECK_MSG(time(NULL) - start < SECONDS, "action %d has not moved: kind %d, pastime %d",
                  action, window.kind, pastime);
        if (pastime == COMPUTING) usleep(500);
        else MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    }
}

// Returns the origin's buffer, which is in use until the epoch ends.
static void *act(void *argument) {
    enum action action = (enum action)(intptr_t)argument;
    int target = next_rank(), *local = allocate(COUNT * sizeof(int));
    MPI_Aint start = window.start[target] + place(action, 0) * sizeof(int);
    MPI_Datatype type;
    MPI_Type_vector(COUNT / BLOCK, BLOCK, is_strided ? 2 * BLOCK : BLOCK, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; action != GET && i < COUNT; i++) local[i] = value(world_rank, i);
    if (action == PUT) MPI_Put(local, COUNT, MPI_INT, target, start, 1, type, window.win);
    if (action == GET) MPI_Get(local, COUNT, MPI_INT, target, start, 1, type, window.win);
    if (action == ACCUMULATE)
        MPI_Accumulate(local, COUNT, MPI_INT, target, start, 1, type, MPI_SUM, window.win);
    MPI_Type_free(&type);
    for (int i = 0; i < COUNT; i++) {
        if (action == GET) await(&local[i], value(target, i), action);
        else await((int *)window.base + place(action, i), value(previous_rank(), i), action);
    }
    return local;
}

static void run_epoch(enum kind kind) {
    void *buffers[ACTIONS];
    pthread_t threads[ACTIONS];
    window = open_window(kind, ACTIONS * 2 * COUNT * sizeof(int));
    for (int i = 0; i < COUNT; i++) ((int *)window.base)[place(GET, i)] = value(world_rank, i);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window.win);
    for (intptr_t action = 0; action < ACTIONS; action++) {
        if (pastime == PROBING_IN_THREADS)
            CHECK_EQ(pthread_create(&threads[action], NULL, act, (void *)action), 0);
        else buffers[action] = act((void *)action);
    }
    for (int action = 0; pastime == PROBING_IN_THREADS && action < ACTIONS; action++)
        pthread_join(threads[action], &buffers[action]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_unlock_all(window.win);
    for (int action = 0; action < ACTIONS; action++) free(buffers[action]);
    close_window(&window);
}

int main(void) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    test_start();
    for (pastime = 0; pastime < PASTIMES; pastime++)
        for (is_strided = 0; is_strided < 2; is_strided++)
            for (enum kind kind = 0; kind < KINDS; kind++) run_epoch(kind);
    return test_finish();
}
