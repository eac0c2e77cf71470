// Copies, fills, and the words that streams write and wait for.
#include "driver.h"

// An address, with the allocation that had it when the work was submitted.
struct operand {
    uint64_t address, pitch;
    unsigned long long buffer_id;
};

struct copy {
    struct work work;
    struct operand to, from;
    uint64_t width, height;
    // A pageable source, where the driver has to take it at once.
    char staged[];
};

struct word {
    struct work work;
    struct operand at;
    uint64_t bytes;
    uint32_t value;
    unsigned condition;
};

static CUresult take(struct operand *operand, uint64_t address, uint64_t bytes) {
    REQUIRE(is_whole(address, bytes), INVALID_VALUE);
    operand->address = address;
    operand->buffer_id = buffer_id_at(address);
    return CUDA_SUCCESS;
}

static char *bytes_of(struct operand operand) {
    if (operand.buffer_id && buffer_id_at(operand.address) != operand.buffer_id)
        violation("%#lx was freed or closed before a stream had used it", operand.address);
    check_exporter(region_at(operand.address));
    return bytes_behind(operand.address);
}

static bool run_copy(struct work *work) {
    const struct copy *copy = (struct copy *)work;
    char *to = bytes_of(copy->to), *from = bytes_of(copy->from);
    if (copy->height == 1 && to != from && to < from + copy->width && from < to + copy->width)
        violation("a copy from %#lx overlaps its destination", copy->from.address);
    for (uint64_t row = 0; row < copy->height; row++)
        memmove(to + row * copy->to.pitch, from + row * copy->from.pitch, copy->width);
    // The owner may have freed it meanwhile.
    check_exporter(region_at(copy->from.address));
    return true;
}

static CUresult copy_rows(struct operand to, struct operand from, uint64_t width, uint64_t height,
                          CUstream stream, bool stages) {
    TRY(resolve_stream(&stream));
    if (!width || !height) return CUDA_SUCCESS;
    TRY(take(&to, to.address, (height - 1) * to.pitch + width));
    TRY(take(&from, from.address, (height - 1) * from.pitch + width));
    bool to_host = is_on_host(region_at(to.address));
    bool from_host = is_on_host(region_at(from.address));
    if (is_weft_calling && !(to_host && from_host)) {
        const char *way = to_host ? "bytes to host" : "bytes to device";
        add_to_count(to_host || from_host ? way : "bytes on device", width * height);
    }
    struct copy *copy = zeroed(sizeof *copy + (stages ? width : 0));
    *copy = (struct copy){{.run = run_copy}, to, from, width, height};
    if (stages) copy->from.address = (uint64_t)memcpy(copy->staged, bytes_of(from), width);
    struct point end = submit(stream, &copy->work);
    if (to_host && from_host) wait_for(end);
    return CUDA_SUCCESS;
}

static CUresult copy_bytes(uint64_t to, uint64_t from, size_t bytes, CUstream stream, bool stages) {
    struct operand target = {.address = to}, source = {.address = from};
    return copy_rows(target, source, bytes, 1, stream, stages);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER_CONTEXT();
    return copy_bytes(to, from, bytes, stream, false);
}

// Despite its name, it may return before device memory is written, unless the source is pinned.
static CUresult copy_synchronously(uint64_t to, uint64_t from, size_t bytes) {
    struct stream *legacy = current_context()->legacy;
    bool is_pageable = from && !region_at(from);
    if (is_pageable) wait_for_stream(legacy);
    TRY(copy_bytes(to, from, bytes, legacy, is_pageable));
    const struct region *target = region_at(to), *source = region_at(from);
    if (is_on_host(target) || target->synchronizes_copies || target->kind == MANAGED ||
        (source && is_on_host(source)))
        wait_for_stream(legacy);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    ENTER_CONTEXT();
    return copy_synchronously(to, from, bytes);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
    ENTER_CONTEXT();
    return copy_synchronously(to, (uint64_t)from, bytes);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
    ENTER_CONTEXT();
    return copy_synchronously((uint64_t)to, from, bytes);
}

static struct operand corner(const struct copy_side *side) {
    uint64_t base = side->memoryType == CU_MEMORYTYPE_HOST ? (uint64_t)side->host : side->device;
    return (struct operand){base + side->y * side->pitch + side->x, side->pitch, 0};
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream) {
    ENTER_CONTEXT();
    size_t width = copy->WidthInBytes;
    REQUIRE(copy->src.pitch >= width && copy->src.pitch <= INT32_MAX, INVALID_VALUE);
    REQUIRE(copy->dst.pitch >= width && copy->dst.pitch <= INT32_MAX, INVALID_VALUE);
    return copy_rows(corner(&copy->dst), corner(&copy->src), width, copy->Height, stream, false);
}

static CUresult submit_word(struct word word, CUdeviceptr address, CUstream stream) {
    TRY(resolve_stream(&stream));
    REQUIRE(region_at(address), INVALID_VALUE);
    TRY(take(&word.at, address, word.bytes));
    submit(stream, memcpy(zeroed(sizeof word), &word, sizeof word));
    return CUDA_SUCCESS;
}

static bool run_fill(struct work *work) {
    const struct word *word = (struct word *)work;
    memset(bytes_of(word->at), word->value, word->bytes);
    return true;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char byte, size_t bytes, CUstream stream) {
    ENTER_CONTEXT();
    struct word word = {.work.run = run_fill, .bytes = bytes, .value = byte};
    return bytes ? submit_word(word, address, stream) : CUDA_SUCCESS;
}

static bool run_write(struct work *work) {
    const struct word *word = (struct word *)work;
    __atomic_store_n((uint32_t *)bytes_of(word->at), word->value, __ATOMIC_RELEASE);
    return true;
}

static bool run_wait(struct work *work) {
    const struct word *word = (struct word *)work;
    uint32_t seen = __atomic_load_n((uint32_t *)bytes_of(word->at), __ATOMIC_ACQUIRE);
    if (word->condition == CU_STREAM_WAIT_VALUE_GEQ) return (int32_t)(seen - word->value) >= 0;
    if (word->condition == CU_STREAM_WAIT_VALUE_EQ) return seen == word->value;
    if (word->condition == CU_STREAM_WAIT_VALUE_AND) return (seen & word->value) != 0;
    return ~(seen | word->value) != 0;
}

static CUresult operate_on_word(bool (*run)(struct work *), CUstream stream, CUdeviceptr address,
                                uint32_t value, unsigned flags) {
    const struct region *region = region_at(address);
    REQUIRE(!refuses("memory-operations") && flags <= CU_STREAM_WAIT_VALUE_NOR, NOT_SUPPORTED);
    REQUIRE(address % sizeof value == 0 && region && region->kind != MANAGED, INVALID_VALUE);
    struct word word = {.work.run = run, .bytes = sizeof value, .value = value, .condition = flags};
    return submit_word(word, address, stream);
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr at, uint32_t value, unsigned flags) {
    ENTER_CONTEXT();
    return operate_on_word(run_write, stream, at, value, flags);
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr at, uint32_t value, unsigned flags) {
    ENTER_CONTEXT();
    return operate_on_word(run_wait, stream, at, value, flags);
}
