// A rank can end the job while a thread is stuck in printf, as when an outage blocks its output.
// @ranks 1
// @on shm
// @abi standard
// @timeout 20
// @status 42
// @prints called MPI_Abort with code 42
#include "../check.h"
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

static void *print_much(void *unused) {
    printf("%10000000d\n", 0);
    return unused;
}

int main(void) {
    int ends[2], provided;
    pthread_t printer;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0);
    CHECK(pthread_create(&printer, NULL, print_much, NULL) == 0);
    while (poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, 0) == 1) usleep(1000);
    return MPI_Abort(MPI_COMM_WORLD, 42);
}
