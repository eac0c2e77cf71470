// A floating-point allreduce gives every rank the same bits, however the ranks are timed.
// @ranks 2 3 5 8
#include "collective.h"
#include <unistd.h>

static void check(int count, MPI_Op op) {
    size_t bytes = count * sizeof(double);
    double *input = allocate(bytes), *first = allocate(bytes), *again = allocate(bytes);
    for (int i = 0; i < count; i++) {
        uint64_t random = mix(world_rank, i);
        // Sums of these depend on the grouping, and maxima of the zeros on the order.
        double magnitude = i % 3 == 0 ? 0.0 : 1.0 / (double)(1 + (random >> (random % 64)));
        input[i] = random & 64 ? magnitude : -magnitude;
    }
    MPI_Allreduce(input, first, count, MPI_DOUBLE, op, MPI_COMM_WORLD);
    MPI_Bcast(first, count, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    for (int round = 0; round < 2 * FORMS; round++) {
        int in_place = round % 2;
        memcpy(again, input, bytes);
        usleep(mix(round, world_rank) % 1000);
        RUN(round / 2, Allreduce, allreduce, in_place ? MPI_IN_PLACE : input, again, count,
            MPI_DOUBLE, op, MPI_COMM_WORLD);
        CHECK_MSG(memcmp(first, again, bytes) == 0, "%d elements differ in round %d", count, round);
    }
    free(input);
    free(first);
    free(again);
}

int main(void) {
    test_start();
    const int counts[] = {1, 100, 3000, 20000};
    for (int i = 0; i < LENGTH(counts); i++) {
        check(counts[i], MPI_SUM);
        check(counts[i], MPI_MAX);
    }
    return test_finish();
}
