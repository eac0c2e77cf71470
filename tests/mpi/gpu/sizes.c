// Messages of 0 B to 8 MiB between each allocator and itself or cuMemAlloc arrive whole, and touch
// nothing beside their buffer. As in p2p/sizes.c, each threshold lies near a power of two.
// @ranks 2
// @on gpu gpu-tcp gpu-in-memory gpu-connected
#include "messages.h"

enum { LARGEST = 8 * MIB, ROOM = LARGEST + 4 * KIB };

// In the middle, so that a mapped buffer spans two allocations.
static void try_size(char *memory, size_t room, int bytes) {
    static int turn;
    char *buffer = memory + (room - bytes) / 2, *fences[] = {buffer - FENCE, buffer + bytes};
    for (int i = 0; i < 2; i++) gpu_set(fences[i], FENCE_BYTE, FENCE);
    deliver(buffer, bytes, turn % 2, turn / 2 % 2);
    turn++;
    for (int i = 0; i < 2; i++) {
        char fence[FENCE];
        gpu_copy(fence, fences[i], FENCE);
        CHECK_MSG(is_fence(fence), "%d bytes spilled over", bytes);
    }
}

static void try_pair(enum allocator first, enum allocator second) {
    static const int around[] = {-129, -1, 0, 1, 259};
    enum allocator own = world_rank ? second : first;
    size_t room = most_of(first, most_of(second, ROOM));
    char *memory = gpu_allocate(own, room);
    for (int bytes = 0; bytes < 70; bytes += 1 + bytes / 8) try_size(memory, room, bytes);
    for (size_t power = 256; power < room; power *= 2)
        for (int i = 0; i < LENGTH(around); i++)
            if (power <= 512 * KIB || abs(around[i]) == 1)
                try_size(memory, room, power + around[i]);
    gpu_free(own, memory, room);
}

static void a_long_message_is_one_copy_on_the_device(void) {
    void *memory = gpu_allocate(GPU_PLAIN, MIB);
    long staged = gpu_count("bytes to host") + gpu_count("bytes to device");
    long copied = -gpu_count("bytes on device");
    deliver(memory, MIB, 0, EXPECTED);
    copied += gpu_count("bytes on device");
    CHECK_EQ(gpu_count("bytes to host") + gpu_count("bytes to device"), staged);
    MPI_Allreduce(MPI_IN_PLACE, &copied, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK_EQ(copied, MIB);
    gpu_free(GPU_PLAIN, memory, MIB);
}

int main(void) {
    gpu_start();
    for (enum allocator allocator = 0; allocator < ALLOCATORS; allocator++) {
        try_pair(GPU_PLAIN, allocator);
        if (allocator != GPU_PLAIN && allocator <= GPU_MANAGED) try_pair(allocator, allocator);
    }
    if (on_stand_in() && shares_a_host()) a_long_message_is_one_copy_on_the_device();
    return gpu_finish();
}
