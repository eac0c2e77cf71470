// A rank with no context works with one that has device buffers, and gets no context by it.
// The argument says how far that rank has come with the driver.
// @ranks 2
// @on gpu gpu-tcp
// @args unloaded
// @args loaded
// @args initialised
#include "messages.h"

static void read_and_write_a_window(void *memory) {
    MPI_Win window;
    gpu_fill_pattern(memory, LARGEST_PROTOCOL_SIZE, world_rank);
    MPI_Win_create(memory, world_rank ? 0 : LARGEST_PROTOCOL_SIZE, 1, MPI_INFO_NULL, WORLD,
                   &window);
    MPI_Win_fence(0, window);
    const int bytes = LARGEST_PROTOCOL_SIZE;
    if (world_rank == 1) MPI_Get(memory, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    GPU_CHECK_PATTERN(memory, bytes, 0);
    MPI_Barrier(WORLD);
    if (world_rank == 1) fill_pattern(memory, bytes, 2);
    if (world_rank == 1) MPI_Put(memory, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    GPU_CHECK_PATTERN(memory, bytes, 2);
    MPI_Win_free(&window);
}

int main(int count, char **arguments) {
    CHECK_EQ(count, 2);
    int loads = strcmp(arguments[1], "unloaded") != 0, devices = 0;
    test_start();
    if (world_rank == 0 || loads) gpu_load();
    if (world_rank == 0) gpu_use(0);
    else if (strcmp(arguments[1], "initialised") == 0) CU(Init(0));

    enum allocator allocator = world_rank ? GPU_HOST : GPU_PLAIN;
    void *memory = gpu_allocate(allocator, LARGEST_PROTOCOL_SIZE);
    use_in_every_way(memory);
    read_and_write_a_window(memory);
    gpu_free(allocator, memory, LARGEST_PROTOCOL_SIZE);

    if (world_rank == 1 && !loads) CHECK(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == NULL);
    if (world_rank == 1 && loads) {
        int is_initialised = cu.DeviceGetCount(&devices) == CUDA_SUCCESS;
        CHECK_EQ(is_initialised, strcmp(arguments[1], "initialised") == 0);
    }
    for (int device = 0, is_active; device < devices; device++) {
        CU(DevicePrimaryCtxGetState(device, &(unsigned){0}, &is_active));
        CHECK(!is_active);
    }
    return gpu_finish();
}
