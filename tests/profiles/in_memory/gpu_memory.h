// How the device in verbs.c reaches the memory of the stand-in CUDA driver. Its keys are checked.
//
// TEST_VERBS_GPU lists what the device does. The default is `dma-buf`.
//   dma-buf, peer-memory   It registers device memory in that way.
//   small-bar              It refuses more than 1 MiB at a time.
//   reads-zeros            It reads zeros, and reports success.
//   loses-writes           Its writes go nowhere, and it reports success.
#include "../cuda/adapter.h"

enum { HOST_KEY = 1, GPU_REGIONS = 4096, PAGE = 4096, GPU_GRANULE = 2 << 20 };

// As a real one does, it stays on its pages when the program frees them and reuses their addresses.
struct gpu_region {
    atomic_uint key;
    int access;
    uint64_t start, end;
    // Where the page of `start` is in the owner's process.
    char *for_reads, *for_writes;
    char *mapping;
    size_t mapping_bytes;
};

struct gpu_regions {
    atomic_uint last_key;
    struct gpu_region all[GPU_REGIONS];
};

// Of this process, for tests to find with dlsym.
atomic_long gpu_regions_made, gpu_regions_live;

static bool does(const char *word) {
    const char *list = getenv("TEST_VERBS_GPU");
    return strstr(list ? list : "dma-buf", word) != NULL;
}

// Returns the key, or 0.
static unsigned add_gpu_region(struct gpu_regions *regions, uint64_t start, size_t length,
                               int access) {
    if (does("small-bar") && length > 1 << 20) return errno = ENOMEM, 0;
    uint64_t first = start / PAGE * PAGE, end = (start + length + PAGE - 1) / PAGE * PAGE;
    size_t bytes = end - first;
    // The first half becomes the GPU's pages, and the second stays zeros.
    char *pages = mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return 0;
    for (uint64_t at = first, next; at < end; at = next) {
        next = (at / GPU_GRANULE + 1) * GPU_GRANULE;
        if (mremap(bytes_behind(at), 0, (next < end ? next : end) - at,
                   MREMAP_MAYMOVE | MREMAP_FIXED, pages + (at - first)) != MAP_FAILED)
            continue;
        munmap(pages, 2 * bytes);
        return errno = EFAULT, 0;
    }
    unsigned key, vacant;
    do key = HOST_KEY + ++regions->last_key, vacant = 0;
    while (!atomic_compare_exchange_strong(&regions->all[key % GPU_REGIONS].key, &vacant, key));
    struct gpu_region *region = &regions->all[key % GPU_REGIONS];
    region->access = access, region->start = start, region->end = start + length;
    region->for_reads = pages + (does("reads-zeros") ? bytes : 0);
    region->for_writes = pages + (does("loses-writes") ? bytes : 0);
    region->mapping = pages, region->mapping_bytes = 2 * bytes;
    gpu_regions_made++;
    gpu_regions_live++;
    return key;
}

static void remove_gpu_region(struct gpu_regions *regions, unsigned key) {
    struct gpu_region *region = &regions->all[key % GPU_REGIONS];
    munmap(region->mapping, region->mapping_bytes);
    region->key = 0;
    gpu_regions_live--;
}

// Where the bytes are in the process that made the key. NULL unless it gives the `access`.
static void *locate(const struct gpu_regions *regions, unsigned key, uint64_t address,
                    size_t length, int access) {
    if (key == HOST_KEY) return (void *)address;
    const struct gpu_region *region = &regions->all[key % GPU_REGIONS];
    if (region->key != key) return NULL;
    if (address < region->start || address + length > region->end || access & ~region->access) {
        fprintf(stderr, "in-memory verbs: a request goes beyond its key to device memory\n");
        abort();
    }
    bool is_write = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    char *first_page = is_write ? region->for_writes : region->for_reads;
    return first_page + (address - region->start / PAGE * PAGE);
}
