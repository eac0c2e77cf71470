// Once warm, small blocking collectives do not call the allocator.
// @ranks 1 2 5
// @on shm
#include "collective.h"

enum { MAX_RANKS = 8, ROUNDS = 100 };

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static __thread long allocations;

void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }

static void one_of_each(void) {
    static const int ones[MAX_RANKS] = {1, 1, 1, 1, 1, 1, 1, 1};
    static const int places[MAX_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7};
    int send[MAX_RANKS] = {0}, into[MAX_RANKS] = {0};
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Barrier(comm);
    MPI_Bcast(into, 1, MPI_INT, 0, comm);
    MPI_Gather(send, 1, MPI_INT, into, 1, MPI_INT, 0, comm);
    MPI_Scatter(send, 1, MPI_INT, into, 1, MPI_INT, 0, comm);
    MPI_Allgatherv(send, 1, MPI_INT, into, ones, places, MPI_INT, comm);
    MPI_Alltoall(send, 1, MPI_INT, into, 1, MPI_INT, comm);
    MPI_Reduce(send, into, 1, MPI_INT, MPI_SUM, 0, comm);
    MPI_Allreduce(send, into, 1, MPI_INT, MPI_SUM, comm);
    MPI_Reduce_scatter(send, into, ones, MPI_INT, MPI_SUM, comm);
    MPI_Scan(send, into, 1, MPI_INT, MPI_SUM, comm);
}

int main(void) {
    test_start();
    CHECK_MSG(allocations > 0, "the library's allocations are not being counted");
    for (int round = 0; round < ROUNDS; round++) one_of_each();
    allocations = 0;
    for (int round = 0; round < ROUNDS; round++) one_of_each();
    // A queue may still grow now and then, when messages arrive earlier than ever before.
    CHECK_MSG(allocations < ROUNDS / 4, "%ld allocations in %d rounds", allocations, ROUNDS);
    return test_finish();
}
