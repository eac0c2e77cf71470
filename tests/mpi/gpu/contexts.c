// Between messages a program may reset its primary context, make and destroy others, and change
// to another device. It may also end its last context before MPI_Finalize.
// @ranks 2
// @on gpu gpu-tcp gpu-connected
#include "messages.h"

static void *use_new_memory(void) {
    void *memory = gpu_allocate(GPU_PLAIN, LARGEST_PROTOCOL_SIZE);
    use_in_every_way(memory);
    MPI_Barrier(WORLD);
    return memory;
}

static void resets(void) {
    // One rank, the other, and then both.
    for (int round = 0; round < 3; round++) {
        use_new_memory();
        if (round == !world_rank) continue;
        CU(DevicePrimaryCtxReset(gpu_device));
        gpu_use(gpu_device);
    }
}

static void a_context_of_its_own(void) {
    CUcontext own, current;
    CUstream primarys = gpu_stream;
    void *memory = use_new_memory();
    CU(CtxCreate(&own, 0, gpu_device));
    CU(StreamCreate(&gpu_stream, CU_STREAM_NON_BLOCKING));
    use_new_memory();
    // A buffer need not be of the current context.
    use_in_every_way(memory);
    CU(CtxGetCurrent(&current));
    CHECK(current == own);
    CU(CtxDestroy(own));
    gpu_stream = primarys;
    use_in_every_way(memory);
}

// With two GPUs, the buffers of one call are on both.
static void another_device(void) {
    enum { COUNT = 50000 };
    int *values = allocate(COUNT * sizeof(int)), *first = use_new_memory();
    gpu_use(gpu_device + 1);
    int *second = use_new_memory();
    for (int i = 0; i < COUNT; i++) values[i] = i + world_rank;
    gpu_copy(first, values, COUNT * sizeof(int));
    MPI_Allreduce(first, second, COUNT, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_local(first, second, COUNT, MPI_INT, MPI_SUM);
    gpu_copy(values, second, COUNT * sizeof(int));
    for (int i = 0; i < COUNT; i++) CHECK_EQ(values[i], 3 * i + 1 + world_rank);
    free(values);
}

int main(void) {
    gpu_start();
    resets();
    a_context_of_its_own();
    another_device();
    MPI_Barrier(WORLD);
    CU(DevicePrimaryCtxReset(gpu_device));
    (world_rank ? receive_pattern : send_pattern)(LARGEST_PROTOCOL_SIZE, !world_rank, 0, 1);
    return gpu_finish();
}
