// MPI_Abort ends the job although another thread is blocked inside C's input functions.
// @ranks 1
// @on shm
// @timeout 20
// @status 7
// @prints last words
#include <pthread.h>
#include <unistd.h>

#include "../check.h"

static void *read_for_ever(void *stream) {
    FAIL("read %d from a pipe that nobody writes", fgetc(stream));
}

int main(void) {
    int provided, ends[2];
    pthread_t reader;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    test_start();
    CHECK_EQ(pipe(ends), 0);
    FILE *stream = fdopen(ends[0], "r");
    CHECK(stream != NULL);
    CHECK_EQ(pthread_create(&reader, NULL, read_for_ever, stream), 0);
    while (ftrylockfile(stream) == 0) {
        funlockfile(stream);
        usleep(1000);
    }
    printf("last words");
    return MPI_Abort(MPI_COMM_WORLD, 7);
}
