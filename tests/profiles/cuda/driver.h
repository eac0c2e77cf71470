// A strict libcuda.so.1 with no GPU behind it. docs/internals/gpu-tests.md has its rules.
#ifndef DRIVER_H
#define DRIVER_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "adapter.h"
#include "api.h"
#include "ptx.h"

#pragma GCC visibility push(default)
#define DECLARE(name, suffix, ...) CUresult cu##name##suffix(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
CUresult cuDeviceGetUuid(CUuuid *, CUdevice);
CUresult cuMemAllocHost_v2(void **, size_t);
CUresult cuMemcpyHtoD_v2(CUdeviceptr, const void *, size_t);
CUresult cuMemcpyDtoH_v2(void *, CUdeviceptr, size_t);
long cuStandInCount(const char *name);
#pragma GCC visibility pop

enum { DEVICES = 2, PAGE = 4096 };

// Contexts, streams, events and modules are never freed, so that a stale handle is recognised.
struct context {
    // 0 while it is not active. A primary context gets a new one after a reset.
    unsigned long long id;
    CUdevice device;
    bool is_primary;
    int retains;
    bool reaches[DEVICES];
    struct stream *legacy;
};

// What a stream, an event, a module or an allocation knows of its making.
struct origin {
    struct context *context;
    unsigned long long context_id;
    bool is_wefts, is_destroyed;
    const char *count;
    struct origin *next;
};

// calls.c: what every call goes through.

extern pthread_mutex_t lock;
extern bool is_initialized;
extern __thread bool is_weft_calling, is_in_host_function;

struct entry {
    CUresult result;
};
struct entry enter(const char *function, void *caller);
void leave(struct entry *entry);

// Holds the lock until the function returns.
#define ENTER_AT_ANY_TIME()                                                                        \
    __attribute__((cleanup(leave))) struct entry entry =                                           \
        enter(__func__, __builtin_return_address(0));                                              \
    TRY(entry.result)
#define ENTER()                                                                                    \
    ENTER_AT_ANY_TIME();                                                                           \
    REQUIRE(is_initialized, NOT_INITIALIZED)
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    TRY(check_context(current_context()))

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition)) return CUDA_ERROR_##error;                                               \
    } while (0)
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
        if (result_ != CUDA_SUCCESS) return result_;                                               \
    } while (0)

// Whether a variable's list, with commas, has the word.
bool lists(const char *variable, const char *word);
bool refuses(const char *feature);
void add_to_count(const char *name, long amount);
void *zeroed(size_t bytes);

// context.c

struct context *current_context(void);
CUresult check_context(const struct context *context);
// The number by which other processes know a device, and the reverse, or -1 if it is hidden.
int physical_device(CUdevice device);
CUdevice visible_device(int physical);
bool is_device(CUdevice device);
// Makes an object part of the current context. `count` is its name among the counts.
void adopt(struct origin *origin, const char *count);
CUresult check_origin(const struct origin *origin);
void destroy(struct origin *origin);

// memory.c

enum kind { PLAIN, POOL, MANAGED, RESERVED, MAPPED, IMPORTED, PINNED, REGISTERED };

// The page before an allocation's bytes, in its owner's file. It is zero once they are freed.
struct header {
    unsigned long long buffer_id;
};

// Stands for physical memory. No part of the file is used twice.
struct extent {
    uint64_t offset, bytes;
    CUdevice device;
    int references;
};

struct region {
    uint64_t start, bytes;
    enum kind kind;
    unsigned long long buffer_id;
    CUdevice device;
    // Null for pools and mapped ranges.
    struct context *context;
    bool is_wefts, synchronizes_copies;
    struct extent *extent;
    // For MAPPED.
    struct region *reservation;
    bool is_accessible[DEVICES];
    // For IMPORTED.
    const volatile struct header *header;
    CUipcMemHandle handle;
    int opened;
};

extern int memory_file;

static inline uint64_t round_up(uint64_t bytes, uint64_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static inline bool is_on_host(const struct region *region) {
    return !region || region->kind == PINNED || region->kind == REGISTERED;
}

void open_memory(void);
struct region *region_at(uint64_t address);
struct region *find_region(bool (*matches)(const struct region *, const void *), const void *key);
// With a `start` of 0, it takes the lowest free device addresses.
struct region *add_region(enum kind kind, uint64_t start, uint64_t bytes);
void map_region(const struct region *region, int file, uint64_t offset);
void remove_region(struct region *region);
void free_memory_of(const struct context *context);
// Whether a range is all pageable, or all in one allocation, or all mapped with access.
bool is_whole(uint64_t address, uint64_t bytes);
unsigned long long buffer_id_at(uint64_t address);

// ipc.c

void check_exporter(const struct region *region);

// stream.c

// The first `count` pieces of work that were put in a stream.
struct point {
    struct stream *stream;
    uint64_t count;
};

struct work {
    // Returns false if it has to wait. It is then called again later.
    bool (*run)(struct work *);
    struct point after;
    double submitted;
    struct work *next;
};

// Turns a handle into a stream of the current context.
CUresult resolve_stream(CUstream *stream);
struct stream *new_legacy_stream(void);
// Takes work from `zeroed`, and frees it when it has run.
struct point submit(struct stream *stream, struct work *work);
void wait_for(struct point point);
void wait_for_stream(struct stream *stream);
void wait_for_context(const struct context *context);

#endif
