// A rank is stopped, for longer than a dead path takes to be noticed, while more is sent to it than
// the buffers on the way can hold. There is no warning, and nothing is lost. An argument sets the
// length of the stop in seconds.
// @ranks 2
// @on tcp
// @abi standard
// @env WEFT_TCP_CONNECT_TIMEOUT=2
#include "../check.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_SECONDS = 14 };

int main(int argc, char **argv) {
    int count = in_lab() ? 20 : 400, bytes = 60000;
    char *data = allocate((size_t)count * bytes);
    test_start();
    MPI_Win window;
    MPI_Win_create(data, (MPI_Aint)count * bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    if (world_rank == 0) {
        // The first put fetches the window's keys, so the second can fill the socket by itself.
        MPI_Put(data, count * bytes, MPI_BYTE, 1, 0, count * bytes, MPI_BYTE, window);
        MPI_Win_flush(1, window);
        fill_pattern(data, (size_t)count * bytes, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        sleep(1);
        MPI_Put(data, count * bytes, MPI_BYTE, 1, 0, count * bytes, MPI_BYTE, window);
        for (int i = 0; i < count; i++)
            MPI_Send(data + i * bytes, bytes, MPI_BYTE, 1, i, MPI_COMM_WORLD);
    } else {
        pid_t rank = getpid(), waker = fork();
        CHECK(waker >= 0);
        if (waker == 0) {
            sleep(argc > 1 ? atoi(argv[1]) : STOP_SECONDS);
            _exit(kill(rank, SIGCONT));
        }
        raise(SIGSTOP);
        CHECK_EQ(waitpid(waker, NULL, 0), waker);
        char *copy = allocate((size_t)count * bytes);
        for (int i = 0; i < count; i++)
            MPI_Recv(copy + i * bytes, bytes, MPI_BYTE, 0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(copy, (size_t)count * bytes, 1);
        free(copy);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    CHECK_PATTERN(data, (size_t)count * bytes, 1);
    free(data);
    return test_finish();
}
