// Reductions of every bfloat16, which only MPICH's ABI has, match the host's in device memory.
#include "../../mpi/gpu/gpu.h"

enum { COUNT = 1 << 18, BYTES = COUNT * sizeof(uint16_t) };

static int is_nan(uint16_t bits) { return (bits & 0x7fff) > 0x7f80; }

int main(void) {
    static uint16_t in[COUNT], expected[COUNT], result[COUNT];
    gpu_start();
    void *device_in = gpu_allocate(GPU_PLAIN, BYTES), *inout = gpu_allocate(GPU_PLAIN, BYTES);
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR};
    for (int op = 0; op < LENGTH(ops); op++) {
        // Half of the pairs are near each other, so that their sums need rounding.
        for (int i = 0; i < COUNT; i++) {
            in[i] = i;
            expected[i] = i ^ (pattern_word(i, op) & (i < COUNT / 2 ? 0x81ff : 0xffff));
        }
        gpu_copy(device_in, in, BYTES);
        gpu_copy(inout, expected, BYTES);
        long launches = gpu_count("cuLaunchKernel");
        MPI_Reduce_local(in, expected, COUNT, MPIX_BFLOAT16, ops[op]);
        MPI_Reduce_local(device_in, inout, COUNT, MPIX_BFLOAT16, ops[op]);
        // The kernel's check, and the reduction.
        CHECK_EQ(gpu_count("cuLaunchKernel") - launches, 2 * on_stand_in());
        gpu_copy(result, inout, BYTES);
        for (int i = 0; i < COUNT; i++)
            CHECK_MSG(result[i] == expected[i] ||
                          (op < 2 && is_nan(result[i]) && is_nan(expected[i])),
                      "operation %d gives %#x, not %#x", op, result[i], expected[i]);
    }
    return gpu_finish();
}
