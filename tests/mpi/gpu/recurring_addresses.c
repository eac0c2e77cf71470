// Memory that is allocated anew at an old address is never taken for the old, whatever its kind
// and length. A peer soon closes its mapping of what was freed, with no further call.
// @ranks 2
// @on gpu gpu-tcp gpu-connected
#include "messages.h"

enum { ROUNDS = 24, SECONDS = 30 };

static void mappings_are_kept_and_then_closed(void) {
    void *memory = gpu_allocate(GPU_PLAIN, MIB);
    deliver(memory, MIB, 0, EXPECTED);
    long opened = gpu_count("cuIpcOpenMemHandle");
    for (int i = 0; i < 10; i++) deliver(memory, MIB, 0, EXPECTED);
    // On a loaded machine it may have been idle for long once or twice.
    CHECK(gpu_count("cuIpcOpenMemHandle") - opened < 3);
    MPI_Allreduce(MPI_IN_PLACE, &opened, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(opened > 0);
    gpu_free(GPU_PLAIN, memory, MIB);
    for (int naps = 0; gpu_count("live imports") > 0; naps++) {
        CHECK_MSG(naps < SECONDS * 100, "a mapping of freed memory is still open");
        usleep(10000);
    }
}

int main(void) {
    static const enum allocator kinds[] = {GPU_PLAIN, GPU_PLAIN,  GPU_POOL,
                                           GPU_PLAIN, GPU_MAPPED, GPU_MANAGED};
    static const size_t lengths[] = {MIB, MIB, 3 * MIB, 20000, 100};
    gpu_start();
    for (int round = 0; round < ROUNDS; round++) {
        enum allocator allocator = kinds[round % LENGTH(kinds)];
        size_t bytes = most_of(allocator, lengths[round % LENGTH(lengths)]);
        void *memory = gpu_allocate(allocator, bytes);
        // Twice each way, since only a buffer that is used again may be cached.
        for (int turn = 0; turn < 4; turn++) deliver(memory, bytes, turn % 2, turn / 2);
        check_a_sum(memory, bytes / sizeof(int));
        gpu_free(allocator, memory, bytes);
    }
    if (on_stand_in() && shares_a_host()) mappings_are_kept_and_then_closed();
    return gpu_finish();
}
