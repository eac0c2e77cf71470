// CUDA memory for tests, from the real driver or the stand-in. See docs/internals/gpu-tests.md.
#ifndef GPU_H
#define GPU_H

#include <dlfcn.h>

#include "../../profiles/cuda/api.h"
#include "../check.h"

// The driver's functions, as in `cu.MemAlloc`.
static struct {
#define FIELD(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
    CUDA_FUNCTIONS(FIELD)
#undef FIELD
    long (*StandInCount)(const char *);
} cu;

// Set by gpu_use.
static CUdevice gpu_device;
static CUcontext gpu_context;
// Is ordered with no other stream, so the tests' own copies finish none of Weft's.
static CUstream gpu_stream;

#define CU(call) CHECK_EQ(cu.call, CUDA_SUCCESS)

static inline void gpu_load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK_MSG(library != NULL, "%s", dlerror());
#define FIND(name, suffix, ...) cu.name = dlsym(library, "cu" #name #suffix);
    CUDA_FUNCTIONS(FIND)
    FIND(StandInCount, )
#undef FIND
}

// Makes a primary context current. Numbers beyond the last device go round.
static inline void gpu_use(int number) {
    int devices;
    CU(Init(0));
    CU(DeviceGetCount(&devices));
    CU(DeviceGet(&gpu_device, number % devices));
    CU(DevicePrimaryCtxRetain(&gpu_context, gpu_device));
    CU(CtxSetCurrent(gpu_context));
    CU(StreamCreate(&gpu_stream, CU_STREAM_NON_BLOCKING));
}

// In place of test_start. Where there are two GPUs, the ranks take turns.
static inline void gpu_start(void) {
    gpu_load();
    test_start();
    gpu_use(world_rank % 2);
}

static inline int on_stand_in(void) { return cu.StandInCount != NULL; }

// One of the stand-in's counts of what Weft has done. They are all 0 on a real driver.
static inline long gpu_count(const char *name) { return on_stand_in() ? cu.StandInCount(name) : 0; }

// After MPI_Finalize, Weft must have given everything back to the driver.
static inline void gpu_check_released(void) {
    static const char *const held[] = {"live device",  "live pinned", "live imports",
                                       "live streams", "live events", "live modules",
                                       "live retains"};
    for (int i = 0; i < LENGTH(held); i++)
        CHECK_MSG(gpu_count(held[i]) == 0, "%s: %ld", held[i], gpu_count(held[i]));
}

// In place of test_finish.
static inline int gpu_finish(void) {
    int status = test_finish();
    gpu_check_released();
    return status;
}

// The processor cannot touch the first three.
enum allocator { GPU_PLAIN, GPU_POOL, GPU_MAPPED, GPU_MANAGED, GPU_PINNED, GPU_HOST, ALLOCATORS };

static inline CUmemAllocationProp gpu_properties(void) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_device}};
}

// A GPU_MAPPED buffer has its middle where two allocations meet. Each is `half` long.
struct halves {
    size_t half, offset;
};

static inline struct halves gpu_halves(size_t bytes) {
    size_t unit, first = bytes / 512 * 256;
    CUmemAllocationProp properties = gpu_properties();
    CU(MemGetAllocationGranularity(&unit, &properties, 0));
    size_t half = ((bytes - first) / unit + 1) * unit;
    return (struct halves){half, half - first};
}

static inline CUdeviceptr gpu_map(size_t bytes) {
    CUdeviceptr start;
    CUmemAllocationProp properties = gpu_properties();
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    struct halves halves = gpu_halves(bytes);
    CU(MemAddressReserve(&start, 2 * halves.half, 0, 0, 0));
    for (int i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        CU(MemCreate(&handle, halves.half, &properties, 0));
        CU(MemMap(start + i * halves.half, halves.half, 0, handle, 0));
        CU(MemRelease(handle));
    }
    CU(MemSetAccess(start, 2 * halves.half, &access, 1));
    return start + halves.offset;
}

static inline void gpu_unmap(CUdeviceptr address, size_t bytes) {
    struct halves halves = gpu_halves(bytes);
    CUdeviceptr start = address - halves.offset;
    for (int i = 0; i < 2; i++) CU(MemUnmap(start + i * halves.half, halves.half));
    CU(MemAddressFree(start, 2 * halves.half));
}

// The contents are undefined.
static inline void *gpu_allocate(enum allocator allocator, size_t bytes) {
    CUdeviceptr address = 0;
    void *host = NULL;
    bytes += !bytes;
    if (allocator == GPU_PLAIN) CU(MemAlloc(&address, bytes));
    if (allocator == GPU_POOL) CU(MemAllocAsync(&address, bytes, gpu_stream));
    if (allocator == GPU_POOL) CU(StreamSynchronize(gpu_stream));
    if (allocator == GPU_MAPPED) address = gpu_map(bytes);
    if (allocator == GPU_MANAGED) CU(MemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    if (allocator == GPU_PINNED) CU(MemHostAlloc(&host, bytes, 0));
    if (allocator == GPU_HOST) host = allocate(bytes);
    return host ? host : (void *)address;
}

// Takes the arguments that gpu_allocate was given.
static inline void gpu_free(enum allocator allocator, void *memory, size_t bytes) {
    CUdeviceptr address = (CUdeviceptr)memory;
    if (allocator == GPU_PLAIN || allocator == GPU_MANAGED) CU(MemFree(address));
    if (allocator == GPU_POOL) CU(MemFreeAsync(address, gpu_stream));
    if (allocator == GPU_POOL) CU(StreamSynchronize(gpu_stream));
    if (allocator == GPU_MAPPED) gpu_unmap(address, bytes + !bytes);
    if (allocator == GPU_PINNED) CU(MemFreeHost(memory));
    if (allocator == GPU_HOST) free(memory);
}

// Between any two kinds of memory. It waits for this copy only.
static inline void gpu_copy(void *to, const void *from, size_t bytes) {
    if (bytes == 0) return;
    // This rank has only host memory.
    if (!gpu_stream) return (void)memcpy(to, from, bytes);
    CU(MemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, gpu_stream));
    CU(StreamSynchronize(gpu_stream));
}

// A copy on the host, to be freed.
static inline void *gpu_read(const void *memory, size_t bytes) {
    void *copy = allocate(bytes);
    gpu_copy(copy, memory, bytes);
    return copy;
}

static inline void gpu_set(void *memory, int byte, size_t bytes) {
    void *copy = memset(allocate(bytes), byte, bytes);
    gpu_copy(memory, copy, bytes);
    free(copy);
}

static inline void gpu_fill_pattern(void *memory, size_t bytes, uint64_t seed) {
    void *copy = allocate(bytes);
    fill_pattern(copy, bytes, seed);
    gpu_copy(memory, copy, bytes);
    free(copy);
}

#define GPU_CHECK_PATTERN(memory, bytes, seed)                                                     \
    do {                                                                                           \
        void *device_memory = gpu_read(memory, bytes);                                             \
        CHECK_PATTERN(device_memory, bytes, seed);                                                 \
        free(device_memory);                                                                       \
    } while (0)

#endif
