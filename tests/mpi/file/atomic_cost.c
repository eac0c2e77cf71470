// On one host, an atomic write that nobody contends with is one system call, and asks no other
// rank.
// @ranks 1 2
// @on shm
#define _GNU_SOURCE
#include "file.h"
#include "../seccomp.h"
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WRITES = 1000 };

static MPI_File file;
static volatile int written, other_call = -1;

static void end_thread(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    other_call = info->si_syscall;
    syscall(SYS_exit, 0);
}

// The filter is this thread's alone. Any system call but a write ends the thread.
static void *write_records(void *unused) {
    struct sigaction action = {.sa_sigaction = end_thread, .sa_flags = SA_SIGINFO};
    MPI_File_write_at(file, 0, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_EQ(sigaction(SIGSYS, &action, NULL), 0);
    filter_system_calls(SYS_pwrite64, SYS_exit, SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP, 0);
    for (; written < WRITES; written++)
        MPI_File_write_at(file, written, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    syscall(SYS_exit, 0);
    return unused;
}

int main(void) {
    int level, first = getpid();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    test_start();
    file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    MPI_Bcast(&first, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank == world_size - 1) {
        pthread_t thread;
        struct timespec limit = {.tv_sec = time(NULL) + 20};
        // While it is stopped, rank 0 answers no message.
        if (world_rank != 0) CHECK_EQ(kill(first, SIGSTOP), 0);
        CHECK_EQ(pthread_create(&thread, NULL, write_records, NULL), 0);
        int late = pthread_timedjoin_np(thread, NULL, &limit);
        CHECK_EQ(kill(first, SIGCONT), 0);
        CHECK_MSG(!late, "a write waits for rank 0");
        CHECK_MSG(written == WRITES, "write %d made system call %d", written, other_call);
    }
    MPI_Offset size;
    settle(file);
    MPI_File_get_size(file, &size);
    CHECK_EQ(size, WRITES);
    MPI_File_close(&file);
    return test_finish();
}
