// Several threads of each rank use one window at once.
// @ranks 2
// @on shm tcp mixed in-memory connected
#include "window.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 100, BYTES = 20000 };

static struct window window;

static void *work(void *argument) {
    intptr_t thread = (intptr_t)argument;
    int target = next_rank();
    MPI_Aint counter = window.start[target], own = counter + sizeof(long) + thread * BYTES;
    char *data = allocate(BYTES);
    const long one = 1;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        fill_pattern(data, BYTES, thread * ROUNDS + round);
        MPI_Put(data, BYTES, MPI_BYTE, target, own, BYTES, MPI_BYTE, window.win);
        MPI_Accumulate(&one, 1, MPI_LONG, target, counter, 1, MPI_LONG, MPI_SUM, window.win);
        MPI_Win_flush(target, window.win);
        memset(data, 0, BYTES);
        MPI_Rget(data, BYTES, MPI_BYTE, target, own, BYTES, MPI_BYTE, window.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, BYTES, thread * ROUNDS + round);
    }
    free(data);
    return NULL;
}

int main(void) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    test_start();
    CHECK_EQ(level, MPI_THREAD_MULTIPLE);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        window = open_window(kind, sizeof(long) + THREADS * BYTES);
        MPI_Win_lock_all(0, window.win);
        pthread_t threads[THREADS];
        for (intptr_t thread = 0; thread < THREADS; thread++) {
            CHECK_EQ(pthread_create(&threads[thread], NULL, work, (void *)thread), 0);
        }
        for (int thread = 0; thread < THREADS; thread++) pthread_join(threads[thread], NULL);
        MPI_Win_unlock_all(window.win);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQ(*(long *)window.base, THREADS * ROUNDS);
        close_window(&window);
    }
    return test_finish();
}
