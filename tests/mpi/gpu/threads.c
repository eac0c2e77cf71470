// Threads with no current context send and receive device buffers at once, and get no context.
// @ranks 2
// @on gpu gpu-tcp
#include <pthread.h>

#include "messages.h"

enum { THREADS = GPU_MANAGED + 1, ROUNDS = 3 };

static struct worker {
    pthread_t thread;
    int tag;
    size_t bytes;
    char *sent, *received;
} workers[THREADS];

// Each message is longer than the last, so the last one's pattern is what remains.
static void *exchange(void *argument) {
    const struct worker *own = argument;
    for (int i = 0; i <= ROUNDS * PROTOCOLS; i++) {
        size_t bytes = i < ROUNDS * PROTOCOLS ? (size_t)PROTOCOL_SIZES[i / ROUNDS] : own->bytes;
        if (bytes > own->bytes) continue;
        MPI_Sendrecv(own->sent, bytes, MPI_BYTE, !world_rank, own->tag, own->received, bytes,
                     MPI_BYTE, !world_rank, own->tag, WORLD, MPI_STATUS_IGNORE);
    }
    CUcontext context;
    CU(CtxGetCurrent(&context));
    CHECK(context == NULL);
    return NULL;
}

int main(void) {
    int level;
    gpu_load();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    gpu_start();
    for (int i = 0; i < THREADS; i++) {
        size_t bytes = most_of(i, MIB);
        workers[i] = (struct worker){0, i, bytes, gpu_allocate(i, bytes), gpu_allocate(i, bytes)};
        gpu_fill_pattern(workers[i].sent, bytes, 2 * i + world_rank);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&workers[i].thread, NULL, exchange, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        GPU_CHECK_PATTERN(workers[i].received, workers[i].bytes, 2 * i + !world_rank);
        gpu_free(i, workers[i].sent, workers[i].bytes);
        gpu_free(i, workers[i].received, workers[i].bytes);
    }
    return gpu_finish();
}
