// Moves checked data between the GPU buffers of two hosts, on the stand-in driver and the verbs
// device in memory. With the argument `direct`, the adapter must have moved it in place.
#include <unistd.h>

#include "../../mpi/gpu/gpu.h"

enum { BYTES = MIB + MIB / 4 + 100, OFFSET = 1001, TRIES = 3000 };

static int expects_direct, seed;

static long regions(const char *which) {
    static void *device;
    if (!device) device = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
    return *(volatile long *)dlsym(device, which);
}

static long staged_bytes(void) { return gpu_count("bytes to host") + gpu_count("bytes to device"); }

// Once in each direction. Returns the bytes that Weft has had the GPU copy here.
static long exchange(char *memory, size_t bytes) {
    long before = staged_bytes();
    for (int from = 0; from < 2; from++) {
        gpu_fill_pattern(memory, bytes, ++seed + (world_rank != from));
        if (world_rank == from) MPI_Send(memory, bytes, MPI_BYTE, !from, 0, MPI_COMM_WORLD);
        else MPI_Recv(memory, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        GPU_CHECK_PATTERN(memory, bytes, seed);
    }
    return staged_bytes() - before;
}

static void finish_self_tests(void) {
    char *memory = gpu_allocate(GPU_PLAIN, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    exchange(memory, BYTES);
    // The service thread may have taken the job.
    for (int tries = 0, is_staged = expects_direct; is_staged; tries++) {
        CHECK(tries < TRIES);
        is_staged = exchange(memory, BYTES) > 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_staged, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    gpu_free(GPU_PLAIN, memory, BYTES);
}

// Each allocation but the first is at the address of one that is still registered.
static void use_each_allocator(void) {
    for (enum allocator allocator = GPU_PLAIN; allocator <= GPU_MANAGED; allocator++) {
        for (int round = 0; round < 2; round++) {
            char *memory = gpu_allocate(allocator, BYTES);
            long staged = exchange(memory + OFFSET, BYTES - OFFSET);
            long made = regions("gpu_regions_made");
            staged += exchange(memory + 2 * OFFSET, BYTES - 3 * OFFSET);
            if (expects_direct) {
                CHECK_EQ(staged == 0, allocator == GPU_PLAIN || allocator == GPU_MAPPED);
                CHECK(regions("gpu_regions_made") <= made);
                CHECK(regions("gpu_regions_live") <= 1);
            }
            gpu_free(allocator, memory, BYTES);
        }
    }
}

static void mix_with_the_host(void) {
    enum allocator allocator = world_rank ? GPU_HOST : GPU_PLAIN;
    char *memory = gpu_allocate(allocator, BYTES);
    for (int round = 0; round < 3; round++) exchange(memory, BYTES);
    gpu_free(allocator, memory, BYTES);
}

static void use_a_window(void) {
    char *base = gpu_allocate(GPU_MAPPED, BYTES), *origin = gpu_allocate(GPU_PLAIN, BYTES);
    MPI_Win window;
    MPI_Win_create(base, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    long before = staged_bytes();
    gpu_fill_pattern(origin, BYTES, world_rank);
    MPI_Win_fence(0, window);
    MPI_Put(origin, BYTES, MPI_BYTE, !world_rank, 0, BYTES, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    GPU_CHECK_PATTERN(base, BYTES, !world_rank);
    gpu_set(origin, 0, BYTES);
    MPI_Get(origin, BYTES, MPI_BYTE, !world_rank, 0, BYTES, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    GPU_CHECK_PATTERN(origin, BYTES, world_rank);
    if (expects_direct) CHECK_EQ(staged_bytes(), before);
    MPI_Win_free(&window);
    gpu_free(GPU_MAPPED, base, BYTES);
    gpu_free(GPU_PLAIN, origin, BYTES);
}

static void flush_each_receive(void) {
    char *memory = gpu_allocate(GPU_PLAIN, BYTES);
    long before = gpu_count("cuFlushGPUDirectRDMAWrites");
    unsigned synchronizes = 0;
    exchange(memory, BYTES);
    CHECK_EQ(gpu_count("cuFlushGPUDirectRDMAWrites"), before + 1);
    CU(PointerGetAttribute(&synchronizes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)memory));
    CHECK(synchronizes);
    gpu_free(GPU_PLAIN, memory, BYTES);
}

int main(int argc, char **argv) {
    gpu_start();
    expects_direct = argc > 1 && strcmp(argv[1], "direct") == 0;
    finish_self_tests();
    use_each_allocator();
    mix_with_the_host();
    use_a_window();
    if (expects_direct) {
        flush_each_receive();
        // Freed memory must go back to the program while it makes no MPI call.
        for (int tries = 0; regions("gpu_regions_live") > 0; tries++) {
            CHECK(tries < TRIES);
            usleep(10000);
        }
    }
    return gpu_finish();
}
