// Latency and bandwidth between the first rank and the last.
//
//   mpicc -O2 -o pingpong pingpong.c
//   mpirun -n 2 ./pingpong
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST = 8, LARGEST = 2 << 20 };
static const double SECONDS_PER_SIZE = 0.1;

// Seconds for a number of round trips. The rank that starts them passes `leads`.
static double round_trips(char *buffer, int bytes, int count, int peer, int leads) {
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        if (leads) MPI_Send(buffer, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        MPI_Recv(buffer, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!leads) MPI_Send(buffer, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    }
    return MPI_Wtime() - start;
}

// Doubles the number of round trips until they take long enough to time, on any network.
static double one_way_seconds(char *buffer, int bytes, int peer, int leads) {
    round_trips(buffer, bytes, 1, peer, leads);
    for (int count = 1;; count *= 2) {
        double seconds = round_trips(buffer, bytes, count, peer, leads);
        if (leads) MPI_Send(&seconds, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD);
        else MPI_Recv(&seconds, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (seconds >= SECONDS_PER_SIZE) return seconds / count / 2;
    }
}

static void measure(int peer, int leads) {
    char *buffer = malloc(LARGEST);
    if (!buffer) {
        MPI_Abort(MPI_COMM_WORLD, 1);
        return;
    }
    memset(buffer, 1, LARGEST);
    if (leads) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        int length;
        MPI_Get_library_version(version, &length);
        printf("%.*s\n", (int)strcspn(version, "\n"), version);
        printf("%10s %14s %18s\n", "bytes", "latency (us)", "bandwidth (MB/s)");
    }
    for (int bytes = SMALLEST; bytes <= LARGEST; bytes *= 8) {
        double seconds = one_way_seconds(buffer, bytes, peer, leads);
        if (leads) printf("%10d %14.2f %18.2f\n", bytes, seconds * 1e6, bytes / seconds / 1e6);
    }
    free(buffer);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) fprintf(stderr, "this needs two ranks: mpirun -n 2 %s\n", argv[0]);
    else if (rank == 0) measure(size - 1, 1);
    else if (rank == size - 1) measure(0, 0);
    MPI_Finalize();
    return size < 2;
}
