// What the stand-in claims about the driver. On a real GPU, this checks the stand-in.
// @ranks 2
// @on gpu
#include <unistd.h>

#include "gpu.h"

enum { BYTES = 3 * MIB };

static uint64_t attribute(int name, const void *memory) {
    uint64_t value = 0;
    CU(PointerGetAttributes(1, &name, (void *[]){&value}, (CUdeviceptr)memory));
    return value;
}

static int is_readable(void *memory) {
    char byte;
    int ends[2];
    CHECK(pipe(ends) == 0);
    int readable = write(ends[1], memory, 1) == 1 && read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable;
}

static void calls_need_a_context(void) {
    CUdeviceptr address;
    CHECK_EQ(cu.MemAlloc(&address, 1), CUDA_ERROR_NOT_INITIALIZED);
    CU(Init(0));
    CHECK_EQ(cu.MemAlloc(&address, 1), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_EQ(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &address), 0);
}

static void attributes(enum allocator allocator) {
    size_t bytes = allocator == GPU_MANAGED ? 4 * KIB : BYTES;
    char *memory = gpu_allocate(allocator, bytes);
    int has_context = allocator != GPU_POOL && allocator != GPU_MAPPED;
    CHECK_EQ(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory + 1),
             allocator == GPU_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    CHECK_EQ(attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, memory), allocator == GPU_MANAGED);
    CHECK_EQ(attribute(CU_POINTER_ATTRIBUTE_CONTEXT, memory), has_context ? gpu_context : NULL);
    if (allocator < GPU_PINNED)
        CHECK_EQ(attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, memory),
                 allocator == GPU_PLAIN);
    if (allocator < GPU_MANAGED) CHECK(!is_readable(memory));
    gpu_fill_pattern(memory, bytes, allocator);
    GPU_CHECK_PATTERN(memory, bytes, allocator);
    gpu_free(allocator, memory, bytes);
}

static void addresses_recur(void) {
    void *first = gpu_allocate(GPU_PLAIN, BYTES);
    uint64_t id = attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, first);
    gpu_free(GPU_PLAIN, first, BYTES);
    void *second = gpu_allocate(GPU_PLAIN, BYTES);
    CHECK(second == first || !on_stand_in());
    CHECK(attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, second) != id);
    gpu_free(GPU_PLAIN, second, BYTES);
}

// A blocking stream follows the legacy one, a non-blocking one does not, and sources are read late.
static void streams_keep_their_order(void) {
    volatile uint32_t *host = gpu_allocate(GPU_PINNED, 2 * sizeof *host);
    uint32_t *device = gpu_allocate(GPU_PLAIN, sizeof *device), value;
    CUstream blocking;
    CU(StreamCreate(&blocking, 0));
    host[0] = host[1] = 0;
    gpu_set(device, 0, sizeof *device);
    CU(StreamWaitValue32(NULL, (CUdeviceptr)&host[0], 1, CU_STREAM_WAIT_VALUE_EQ));
    CU(MemcpyAsync((CUdeviceptr)device, (CUdeviceptr)&host[1], sizeof *device, blocking));
    for (int i = 0; i < 10; i++) CHECK_EQ(cu.StreamQuery(blocking), CUDA_ERROR_NOT_READY);
    CU(StreamQuery(gpu_stream));
    host[1] = 7;
    __atomic_store_n(&host[0], 1, __ATOMIC_SEQ_CST);
    CU(StreamSynchronize(blocking));
    gpu_copy(&value, device, sizeof value);
    CHECK_EQ(value, 7);
    // Work also finishes with no call.
    CU(StreamWriteValue32(blocking, (CUdeviceptr)&host[0], 2, 0));
    while (host[0] != 2) usleep(1000);
    CU(StreamDestroy(blocking));
    gpu_free(GPU_PLAIN, device, sizeof *device);
    gpu_free(GPU_PINNED, (void *)host, 2 * sizeof *host);
}

static void handles_cross_processes(void) {
    CUipcMemHandle own, other;
    CUdeviceptr mapped;
    const unsigned flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
    void *memory = gpu_allocate(GPU_PLAIN, BYTES);
    gpu_fill_pattern(memory, BYTES, world_rank);
    CU(IpcGetMemHandle(&own, (CUdeviceptr)memory));
    CHECK(cu.IpcOpenMemHandle(&mapped, own, flags) != CUDA_SUCCESS);
    MPI_Sendrecv(&own, sizeof own, MPI_BYTE, !world_rank, 0, &other, sizeof other, MPI_BYTE,
                 !world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CU(IpcOpenMemHandle(&mapped, other, flags));
    GPU_CHECK_PATTERN((void *)mapped, BYTES, !world_rank);
    CU(IpcCloseMemHandle(mapped));
    MPI_Barrier(MPI_COMM_WORLD);
    gpu_free(GPU_PLAIN, memory, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    if (on_stand_in()) CHECK(cu.IpcOpenMemHandle(&mapped, other, flags) != CUDA_SUCCESS);
}

static void a_reset_keeps_the_handle_only(void) {
    unsigned long long before, after;
    CUcontext old = gpu_context;
    void *memory = gpu_allocate(GPU_PLAIN, BYTES);
    CU(CtxGetId(old, &before));
    CU(DevicePrimaryCtxReset(gpu_device));
    CHECK_EQ(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory), 0);
    gpu_use(gpu_device);
    CU(CtxGetId(gpu_context, &after));
    CHECK(gpu_context == old && after != before);
}

int main(void) {
    gpu_load();
    calls_need_a_context();
    test_start();
    gpu_use(0);
    for (enum allocator allocator = 0; allocator < GPU_HOST; allocator++) attributes(allocator);
    addresses_recur();
    streams_keep_their_order();
    handles_cross_processes();
    a_reset_keeps_the_handle_only();
    return gpu_finish();
}
