// A provider with FI_HMEM moves a long message between device buffers itself.
// @ranks 2
// @on gpu-ofi
#include "../gpu/messages.h"
#include "ofi.h"

int main(void) {
    gpu_start();
    void *memory = gpu_allocate(GPU_PLAIN, 8 * MIB);
    deliver_each_protocol(memory);
    long before = counts()->device_bytes;
    for (int i = 0; i < 4; i++) deliver(memory, 8 * MIB, i % 2, i / 2);
    long direct = sum_over_ranks(counts()->device_bytes - before);
    CHECK_MSG(direct >= (long)(16 * MIB), "only %ld bytes moved in device memory", direct);
    gpu_free(GPU_PLAIN, memory, 8 * MIB);
    return gpu_finish();
}
