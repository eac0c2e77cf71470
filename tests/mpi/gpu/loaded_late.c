// The program may load the driver long after MPI_Init, and other libraries before and after it.
// @ranks 2
// @on gpu gpu-tcp
#include "messages.h"

static void on_the_host(void) {
    for (int i = 0; i < PROTOCOLS; i++)
        (world_rank ? receive_pattern : send_pattern)(PROTOCOL_SIZES[i], !world_rank, 0, i);
}

int main(void) {
    test_start();
    on_the_host();
    void *other = dlopen("libresolv.so.2", RTLD_NOW);
    CHECK(other != NULL);
    on_the_host();
    CHECK(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == NULL);
    dlclose(other);
    gpu_load();
    on_the_host();
    CHECK(dlopen("libanl.so.1", RTLD_NOW) != NULL);
    gpu_use(world_rank);
    void *memory = gpu_allocate(GPU_PLAIN, LARGEST_PROTOCOL_SIZE);
    use_in_every_way(memory);
    gpu_free(GPU_PLAIN, memory, LARGEST_PROTOCOL_SIZE);
    return gpu_finish();
}
