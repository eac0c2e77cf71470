// Messages, reductions and strides on device memory. refusals.sh runs it on lesser drivers.
// @ranks 2
// @on gpu
#include "messages.h"

int main(void) {
    gpu_start();
    for (enum allocator allocator = GPU_PLAIN; allocator <= GPU_POOL; allocator++) {
        void *memory = gpu_allocate(allocator, LARGEST_PROTOCOL_SIZE);
        use_in_every_way(memory);
        gpu_free(allocator, memory, LARGEST_PROTOCOL_SIZE);
    }
    return gpu_finish();
}
