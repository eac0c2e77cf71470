// Threads make and free communicators at the same time.
// @ranks 3
#include <pthread.h>

#include "members.h"

enum { THREADS = 4, ROUNDS = 15 };

static MPI_Comm parents[THREADS];

static void *construct(void *argument) {
    int thread = (int)(intptr_t)argument;
    MPI_Group group = group_of(everyone());
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Request request = MPI_REQUEST_NULL;
        switch ((thread + round) % 5) {
        case 0: MPI_Comm_dup(parents[thread], &comm); break;
        case 1: MPI_Comm_idup(parents[thread], &comm, &request); break;
        case 2: MPI_Comm_split(parents[thread], 0, 0, &comm); break;
        case 3: MPI_Comm_create(parents[thread], group, &comm); break;
        default: MPI_Comm_create_group(MPI_COMM_WORLD, group, thread, &comm);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int mark = thread * ROUNDS + round, sum;
        MPI_Allreduce(&mark, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(sum, mark * world_size);
        check_intra(comm, everyone());
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&group);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, construct, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
    return test_finish();
}
