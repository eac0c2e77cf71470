// Device memory for device.f90.
#include "../mpi/gpu/gpu.h"

void *device_allocate(size_t bytes) {
    if (!gpu_context) gpu_load(), gpu_use(0);
    return gpu_allocate(GPU_PLAIN, bytes);
}

void device_copy(void *to, const void *from, size_t bytes) { gpu_copy(to, from, bytes); }
