// The address space, and each way to allocate in it.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

enum { GRANULARITY = 2 << 20, POISONED_BYTES = 64 << 10, POISON = 0xdb };

int memory_file;

// Each is in the order of addresses. Mapped regions lie within reserved ones.
static struct regions {
    struct region **at;
    size_t count;
} regions, reservations;

static void *map(uint64_t address, uint64_t bytes, int protection, int flags, int file, off_t at) {
    void *mapped = mmap((void *)address, bytes, protection, flags, file, at);
    if (mapped == MAP_FAILED) violation("cannot map %lu bytes at %#lx: %m", bytes, address);
    return mapped;
}

static void forbid(uint64_t address, uint64_t bytes, int placement) {
    map(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement, -1, 0);
}

void open_memory(void) {
    forbid(ARENA_START, 2 * ARENA_BYTES, MAP_FIXED_NOREPLACE);
    memory_file = memfd_create("device-memory", MFD_CLOEXEC);
    if (ftruncate(memory_file, (off_t)1 << 50) != 0) violation("cannot make device memory: %m");
}

static size_t count_up_to(const struct regions *list, uint64_t address) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (list->at[middle]->start <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The last region that has any of a range.
static struct region *overlap(const struct regions *list, uint64_t address, uint64_t bytes) {
    size_t count = count_up_to(list, address + bytes - 1);
    struct region *last = count ? list->at[count - 1] : NULL;
    return last && last->start + last->bytes > address ? last : NULL;
}

struct region *region_at(uint64_t address) { return overlap(&regions, address, 1); }

unsigned long long buffer_id_at(uint64_t address) {
    const struct region *region = region_at(address);
    return region ? region->buffer_id : 0;
}

struct region *find_region(bool (*matches)(const struct region *, const void *), const void *key) {
    for (size_t i = 0; i < regions.count; i++)
        if (matches(regions.at[i], key)) return regions.at[i];
    return NULL;
}

static uint64_t lowest_free(uint64_t bytes, uint64_t alignment) {
    for (uint64_t start = ARENA_START;;) {
        const struct region *taken = overlap(&reservations, start, bytes);
        if (!taken) taken = overlap(&regions, start, bytes);
        if (!taken) return start;
        start = round_up(taken->start + taken->bytes, alignment);
    }
}

static void count_region(const struct region *region, long amount) {
    if (!region->is_wefts || region->kind == RESERVED) return;
    if (region->kind == IMPORTED) add_to_count("live imports", amount);
    else add_to_count(is_on_host(region) ? "live pinned" : "live device", amount);
}

struct region *add_region(enum kind kind, uint64_t start, uint64_t bytes) {
    static unsigned long long last_id;
    struct regions *list = kind == RESERVED ? &reservations : &regions;
    struct region *region = zeroed(sizeof *region);
    if (!start) start = lowest_free(bytes, kind == RESERVED ? GRANULARITY : PAGE);
    *region = (struct region){.start = start, .bytes = bytes, .kind = kind};
    region->buffer_id = ++last_id;
    region->is_wefts = is_weft_calling;
    if (kind != RESERVED && kind != MAPPED) {
        region->device = current_context()->device;
        if (kind != POOL) region->context = current_context();
    }
    size_t index = count_up_to(list, start);
    struct region **grown = reallocarray(list->at, list->count + 1, sizeof *grown);
    if (!grown) violation("the host has no memory left");
    memmove(grown + index + 1, grown + index, (list->count++ - index) * sizeof *grown);
    (list->at = grown)[index] = region;
    count_region(region, 1);
    return region;
}

void map_region(const struct region *region, int file, uint64_t offset) {
    const int both = PROT_READ | PROT_WRITE, flags = MAP_SHARED | MAP_FIXED;
    map((uint64_t)bytes_behind(region->start), region->bytes, both, flags, file, offset);
    if (region->kind == MANAGED) map(region->start, region->bytes, both, flags, file, offset);
}

static struct extent *new_extent(uint64_t bytes, CUdevice device) {
    static uint64_t used;
    struct extent *extent = zeroed(sizeof *extent);
    *extent = (struct extent){used + PAGE, round_up(bytes, PAGE), device, 1};
    used = extent->offset + extent->bytes;
    return extent;
}

static void release_extent(struct extent *extent) {
    if (--extent->references) return;
    const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    fallocate(memory_file, punch, extent->offset - PAGE, extent->bytes + PAGE);
    free(extent);
}

void remove_region(struct region *region) {
    struct regions *list = region->kind == RESERVED ? &reservations : &regions;
    size_t after = count_up_to(list, region->start);
    memmove(list->at + after - 1, list->at + after, (list->count-- - after) * sizeof *list->at);
    if (region->kind == PINNED) munmap((void *)region->start, region->bytes);
    if (!is_on_host(region)) forbid(region->start + ARENA_BYTES, region->bytes, MAP_FIXED);
    if (region->kind == MANAGED) forbid(region->start, region->bytes, MAP_FIXED);
    if (region->header) munmap((void *)region->header, PAGE);
    if (region->extent) release_extent(region->extent);
    count_region(region, -1);
    free(region);
}

void free_memory_of(const struct context *context) {
    for (size_t i = regions.count; i-- > 0;)
        if (regions.at[i]->context == context) remove_region(regions.at[i]);
}

bool is_whole(uint64_t address, uint64_t bytes) {
    const struct region *first = region_at(address);
    if (!first) return address && !is_device_address(address);
    if (first->kind != MAPPED) return address + bytes <= first->start + first->bytes;
    for (uint64_t at = address; at < address + bytes;) {
        const struct region *piece = region_at(at);
        if (!piece || piece->reservation != first->reservation) return false;
        if (!piece->is_accessible[piece->device]) return false;
        at = piece->start + piece->bytes;
    }
    return true;
}

static CUresult allocate(enum kind kind, CUdeviceptr *address, size_t bytes) {
    REQUIRE(bytes, INVALID_VALUE);
    REQUIRE(bytes < ARENA_BYTES / DEVICES && !refuses("device"), OUT_OF_MEMORY);
    struct region *region = add_region(kind, 0, bytes);
    region->extent = new_extent(bytes, region->device);
    map_region(region, memory_file, region->extent->offset);
    memset(bytes_behind(region->start), POISON, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
    *address = region->start;
    return CUDA_SUCCESS;
}

// The region that starts at an address, if it is of the kind.
static struct region *allocation(enum kind kind, uint64_t address) {
    struct region *region = overlap(kind == RESERVED ? &reservations : &regions, address, 1);
    return region && region->start == address && region->kind == kind ? region : NULL;
}

// The real driver waits for all of the context's streams here.
static CUresult wait_and_remove(struct region *region) {
    REQUIRE(region, INVALID_VALUE);
    if (region->context) wait_for_context(region->context);
    remove_region(region);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER_CONTEXT();
    return allocate(PLAIN, address, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(flags == 1 || flags == 2, INVALID_VALUE);
    return allocate(MANAGED, address, bytes);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    ENTER_CONTEXT();
    TRY(resolve_stream(&stream));
    return allocate(POOL, address, bytes);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER_CONTEXT();
    struct region *region = allocation(PLAIN, address);
    if (!region) region = allocation(MANAGED, address);
    return wait_and_remove(region ? region : allocation(POOL, address));
}

struct late_free {
    struct work work;
    struct region *region;
};

static bool free_late(struct work *work) {
    remove_region(((struct late_free *)work)->region);
    return true;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER_CONTEXT();
    TRY(resolve_stream(&stream));
    REQUIRE(allocation(POOL, address), INVALID_VALUE);
    struct late_free *late = zeroed(sizeof *late);
    *late = (struct late_free){{.run = free_late}, region_at(address)};
    submit(stream, &late->work);
    return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **memory, size_t bytes) {
    REQUIRE(bytes, INVALID_VALUE);
    REQUIRE(!refuses("pinned"), OUT_OF_MEMORY);
    *memory = map(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(*memory, POISON, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
    add_region(PINNED, (uint64_t)*memory, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(flags < 8, INVALID_VALUE);
    return allocate_pinned(memory, bytes);
}

CUresult cuMemAllocHost_v2(void **memory, size_t bytes) {
    ENTER_CONTEXT();
    return allocate_pinned(memory, bytes);
}

CUresult cuMemFreeHost(void *memory) {
    ENTER_CONTEXT();
    return wait_and_remove(allocation(PINNED, (uint64_t)memory));
}

CUresult cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
    ENTER_CONTEXT();
    uint64_t address = (uint64_t)memory;
    REQUIRE(address && bytes && flags < 16 && !is_device_address(address), INVALID_VALUE);
    REQUIRE(!refuses("register"), NOT_SUPPORTED);
    REQUIRE(!overlap(&regions, address, bytes), HOST_MEMORY_ALREADY_REGISTERED);
    add_region(REGISTERED, address, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory) {
    ENTER_CONTEXT();
    struct region *region = allocation(REGISTERED, (uint64_t)memory);
    REQUIRE(region, HOST_MEMORY_NOT_REGISTERED);
    return wait_and_remove(region);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags) {
    ENTER_CONTEXT();
    const struct region *region = region_at((uint64_t)memory);
    REQUIRE(region && is_on_host(region) && flags == 0, INVALID_VALUE);
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       int option) {
    ENTER();
    REQUIRE(properties && (option == 0 || option == 1), INVALID_VALUE);
    *bytes = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    ENTER();
    (void)hint;
    REQUIRE(bytes && bytes % GRANULARITY == 0 && alignment <= GRANULARITY && !flags, INVALID_VALUE);
    *address = add_region(RESERVED, 0, bytes)->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
    ENTER();
    struct region *region = allocation(RESERVED, address);
    REQUIRE(region && region->bytes == bytes && !overlap(&regions, address, bytes), INVALID_VALUE);
    remove_region(region);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER();
    REQUIRE(bytes && bytes % GRANULARITY == 0 && !flags, INVALID_VALUE);
    REQUIRE(is_device(properties->location.id), INVALID_DEVICE);
    REQUIRE(!refuses("device"), OUT_OF_MEMORY);
    *handle = (uintptr_t)new_extent(bytes, properties->location.id);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER();
    release_extent((struct extent *)handle);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    ENTER();
    struct extent *extent = (struct extent *)handle;
    struct region *reservation = overlap(&reservations, address, 1);
    REQUIRE(reservation && address + bytes <= reservation->start + reservation->bytes,
            INVALID_VALUE);
    REQUIRE(address % GRANULARITY == 0 && bytes == extent->bytes && !offset, INVALID_VALUE);
    REQUIRE(!flags && !overlap(&regions, address, bytes), INVALID_VALUE);
    struct region *region = add_region(MAPPED, address, bytes);
    region->reservation = reservation;
    region->device = extent->device;
    region->extent = extent;
    extent->references++;
    map_region(region, memory_file, extent->offset);
    return CUDA_SUCCESS;
}

static bool is_all_mapped(uint64_t address, uint64_t bytes) {
    uint64_t at = address;
    while (at < address + bytes && allocation(MAPPED, at)) at += region_at(at)->bytes;
    return at == address + bytes;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    ENTER();
    REQUIRE(is_all_mapped(address, bytes), INVALID_VALUE);
    for (struct region *piece; (piece = overlap(&regions, address, bytes));) remove_region(piece);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *list,
                        size_t count) {
    ENTER();
    REQUIRE(is_all_mapped(address, bytes), INVALID_VALUE);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(is_device(list[i].location.id), INVALID_DEVICE);
        for (uint64_t at = address; at < address + bytes; at += region_at(at)->bytes)
            region_at(at)->is_accessible[list[i].location.id] = list[i].flags != 0;
    }
    return CUDA_SUCCESS;
}
