// A user's operation is given memory that the processor can use, wherever the buffers are.
// @ranks 3
// @on gpu gpu-mixed
#include "messages.h"

// Appends a decimal digit, so the order of the ranks shows.
static void append(void *in, void *inout, int *count, MPI_Datatype *type) {
    const int *left = in;
    int *right = inout;
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) right[i] += left[i] * (right[i] > 9 ? 100 : 10);
}

static int digit(int rank, int index) { return 1 + (rank + index) % 9; }

// The digits of the first `ranks` ranks.
static void check_digits(const int *memory, int count, int ranks) {
    int *values = gpu_read(memory, count * sizeof(int));
    for (int i = 0; i < count; i++) {
        int expected = 0;
        for (int rank = 0; rank < ranks; rank++) expected = 10 * expected + digit(rank, i);
        CHECK_EQ(values[i], expected);
    }
    free(values);
}

static void set_digits(int *memory, int count, int rank) {
    int *values = allocate(count * sizeof(int));
    for (int i = 0; i < count; i++) values[i] = digit(rank, i);
    gpu_copy(memory, values, count * sizeof(int));
    free(values);
}

int main(void) {
    MPI_Op op;
    MPI_Request request;
    gpu_start();
    MPI_Op_create(append, 0, &op);
    for (int count = 3; count <= 300000; count *= 10) {
        size_t bytes = count * sizeof(int);
        int *own = gpu_allocate(world_rank, bytes), *result = gpu_allocate(GPU_PLAIN, bytes);
        set_digits(own, count, world_rank);
        MPI_Allreduce(own, result, count, MPI_INT, op, WORLD);
        check_digits(result, count, world_size);
        MPI_Iscan(own, result, count, MPI_INT, op, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_digits(result, count, world_rank + 1);
        set_digits(own, count, 0);
        set_digits(result, count, 1);
        MPI_Reduce_local(own, result, count, MPI_INT, op);
        check_digits(result, count, 2);
        gpu_free(world_rank, own, bytes);
        gpu_free(GPU_PLAIN, result, bytes);
    }
    MPI_Op_free(&op);
    return gpu_finish();
}
