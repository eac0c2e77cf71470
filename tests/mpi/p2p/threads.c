// Many threads send, receive, probe and sleep at once, and every message reaches its own thread.
// @ranks 2 3
#include <pthread.h>
#include <unistd.h>

#include "p2p.h"

enum { THREADS = 4, ROUNDS = 150, WAKE_TAG = 100 };

static void *pass_around(void *argument) {
    int tag = (int)(intptr_t)argument;
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    const int sizes[] = {0, 8, 300, 20000, 300000};
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = sizes[(round + tag) % LENGTH(sizes)], count, seed = round * THREADS + tag;
        char *out = new_pattern(bytes, seed + world_rank), *in = allocate(bytes);
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        // Long enough that the threads that wait for this one fall asleep.
        if (round % 50 == tag && world_rank == 0) usleep(30000);
        MPI_Isend(out, bytes, MPI_BYTE, next, tag, WORLD, &send);
        if (round % 2) {
            MPI_Recv(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, tag, WORLD, &status);
        } else {
            MPI_Mprobe(previous, tag, WORLD, &message, &status);
            MPI_Mrecv(in, bytes, MPI_BYTE, &message, &status);
        }
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK_EQ(count, bytes);
        CHECK_PATTERN(in, bytes, seed + previous);
        free(out);
        free(in);
    }
    return NULL;
}

static void *wait_for_own_rank(void *unused) {
    receive_pattern(8, world_rank, WAKE_TAG, 5);
    return unused;
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    test_start();
    pthread_t sleeper, threads[THREADS];
    CHECK_EQ(pthread_create(&sleeper, NULL, wait_for_own_rank, NULL), 0);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, pass_around, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
    send_pattern(8, world_rank, WAKE_TAG, 5);
    CHECK_EQ(pthread_join(sleeper, NULL), 0);
    return test_finish();
}
