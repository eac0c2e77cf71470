// Rank 0 runs under callgrind, and has it write a profile of each call on a hot path.
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#define WORLD MPI_COMM_WORLD
enum { ROUNDS = 12, NAPS = 250 };

static int rank, barriers;
static atomic_int *arrivals;

// A barrier outside MPI, so that no call waits or wakes a sleeper.
static void quiet_barrier(void) {
    arrivals[rank] = ++barriers;
    for (int nap = 0; nap < NAPS && arrivals[!rank] < barriers; nap++) usleep(1000);
}

// Rank 1's call comes first, and rank 0's is counted.
#define COUNT(name, first, counted)                                                                \
    do {                                                                                           \
        if (rank == 1) first;                                                                      \
        quiet_barrier();                                                                           \
        if (rank == 0) {                                                                           \
            CALLGRIND_ZERO_STATS;                                                                  \
            counted;                                                                               \
            CALLGRIND_DUMP_STATS_AT(name);                                                         \
        }                                                                                          \
        quiet_barrier();                                                                           \
    } while (0)

static void messages(void) {
    long out = 1, in;
    int index, has_ended;
    MPI_Request request;
    MPI_Status *none = MPI_STATUS_IGNORE;
    COUNT("MPI_Recv", MPI_Send(&out, 1, MPI_LONG, 0, 0, WORLD),
          MPI_Recv(&in, 1, MPI_LONG, 1, 0, WORLD, none));
    COUNT("MPI_Send", (void)0, MPI_Send(&out, 1, MPI_LONG, 1, 0, WORLD));
    if (rank == 1) MPI_Recv(&in, 1, MPI_LONG, 0, 0, WORLD, none);
    COUNT("MPI_Irecv", (void)0, MPI_Irecv(&in, 1, MPI_LONG, 1, 0, WORLD, &request));
    COUNT("MPI_Test", (void)0, MPI_Test(&request, &has_ended, none));
    COUNT("MPI_Testany", (void)0, MPI_Testany(1, &request, &index, &has_ended, none));
    COUNT("MPI_Wait", MPI_Send(&out, 1, MPI_LONG, 0, 0, WORLD), MPI_Wait(&request, none));
    COUNT("MPI_Isend", (void)0, MPI_Isend(&out, 1, MPI_LONG, 1, 0, WORLD, &request));
    if (rank == 0) MPI_Wait(&request, none);
    else MPI_Recv(&in, 1, MPI_LONG, 0, 0, WORLD, none);
}

static void collectives(void) {
    long out[2] = {1, 2}, in;
    COUNT("MPI_Bcast", (void)0, MPI_Bcast(out, 1, MPI_LONG, 0, WORLD));
    if (rank == 1) MPI_Bcast(&in, 1, MPI_LONG, 0, WORLD);
    COUNT("MPI_Scatter", (void)0, MPI_Scatter(out, 1, MPI_LONG, &in, 1, MPI_LONG, 0, WORLD));
    if (rank == 1) MPI_Scatter(out, 1, MPI_LONG, &in, 1, MPI_LONG, 0, WORLD);
}

static void atomics(void) {
    long one = 1, before, *counter;
    MPI_Win window;
    MPI_Win_allocate(sizeof one, 1, MPI_INFO_NULL, WORLD, &counter, &window);
    *counter = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < 3; round++) {
        COUNT("MPI_Fetch_and_op", (void)0,
              MPI_Fetch_and_op(&one, &before, MPI_LONG, 1, 0, MPI_SUM, window));
        COUNT("MPI_Win_flush", (void)0, MPI_Win_flush(1, window));
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    int file = open("arrivals", O_RDWR | O_CREAT, 0600);
    size_t bytes = 2 * sizeof *arrivals;
    if (file < 0 || ftruncate(file, bytes) != 0) MPI_Abort(WORLD, 1);
    arrivals = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (arrivals == MAP_FAILED) MPI_Abort(WORLD, 1);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        // Or rank 0's barrier could take the first message, and its receive would not be counted whole.
        quiet_barrier();
        messages();
        collectives();
    }
    // With an argument, the ranks are on different hosts.
    if (argc == 1) atomics();
    return MPI_Finalize();
}
