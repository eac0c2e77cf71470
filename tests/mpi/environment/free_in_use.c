// One thread may free a communicator and a datatype while another is blocked in a call on them.
// @ranks 2
// @on shm
#include <pthread.h>

#include "../check.h"

static MPI_Comm comm;
static MPI_Datatype strided;
static int received[8];

static void *exchange(void *unused) {
    MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, received, 1, strided, 1, 0, comm, MPI_STATUS_IGNORE);
    return unused;
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 0) {
        pthread_t blocked;
        MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        pthread_create(&blocked, NULL, exchange, NULL);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Type_free(&strided);
        MPI_Comm_free(&comm);
        // Anything that was really freed is likely to be overwritten by these.
        for (int size = 8; size < 1024; size += 8) free(memset(allocate(size), 0xff, size));
        MPI_Barrier(MPI_COMM_WORLD);
        pthread_join(blocked, NULL);
        for (int i = 0; i < 8; i++) CHECK_EQ(received[i], i % 2 ? 0 : i / 2 + 1);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Send((int[]){1, 2, 3, 4}, 4, MPI_INT, 0, 0, comm);
        MPI_Comm_free(&comm);
    }
    return test_finish();
}
