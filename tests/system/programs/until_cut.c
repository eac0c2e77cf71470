// Passes a number to and fro for two minutes. Once that works, rank 1 prints its process id.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 1200; round++) {
        int number = round;
        MPI_Sendrecv_replace(&number, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        if (round == 1 && rank == 1) printf("%d\n", getpid());
        usleep(100000);
    }
    return MPI_Finalize();
}
