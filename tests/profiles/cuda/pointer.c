// What the driver says about an address.
#include "driver.h"

enum { NO_DEVICE = -2 };

// Pageable memory gets the values of `none`.
static CUresult describe(void *value, int attribute, CUdeviceptr address) {
    static const struct region none = {.kind = REGISTERED, .device = NO_DEVICE};
    const struct region *found = region_at(address), *region = found ? found : &none;
    const struct region *range = region->reservation ? region->reservation : region;
    bool is_host = is_on_host(region), is_managed = region->kind == MANAGED;
    int type = is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
#define GIVE(name, type, given)                                                                    \
    case CU_POINTER_ATTRIBUTE_##name:                                                              \
        *(type *)value = (given);                                                                  \
        return CUDA_SUCCESS
    switch (attribute) {
        GIVE(CONTEXT, CUcontext, region->context);
        GIVE(MEMORY_TYPE, unsigned, found ? type : 0);
        GIVE(DEVICE_POINTER, CUdeviceptr, found ? address : 0);
        GIVE(HOST_POINTER, CUdeviceptr, found && (is_host || is_managed) ? address : 0);
        GIVE(SYNC_MEMOPS, unsigned, region->synchronizes_copies);
        GIVE(BUFFER_ID, unsigned long long, region->buffer_id);
        GIVE(IS_MANAGED, unsigned, is_managed);
        GIVE(DEVICE_ORDINAL, int, region->device);
        GIVE(IS_LEGACY_CUDA_IPC_CAPABLE, unsigned, region->kind == PLAIN);
        GIVE(RANGE_START_ADDR, CUdeviceptr, range->start);
        GIVE(RANGE_SIZE, size_t, range->bytes);
        GIVE(MAPPED, unsigned, found != NULL);
        GIVE(IS_GPU_DIRECT_RDMA_CAPABLE, unsigned, region->kind == PLAIN || region->kind == MAPPED);
        GIVE(MEMPOOL_HANDLE, const void *, region->kind == POOL ? &none : NULL);
        GIVE(MAPPING_SIZE, size_t, region->bytes);
        GIVE(MAPPING_BASE_ADDR, CUdeviceptr, region->start);
    }
    violation("pointer attribute %d is not imitated", attribute);
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address) {
    ENTER();
    REQUIRE(region_at(address), INVALID_VALUE);
    return describe(value, attribute, address);
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                CUdeviceptr address) {
    ENTER();
    for (unsigned i = 0; i < count; i++) TRY(describe(values[i], attributes[i], address));
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address) {
    ENTER();
    struct region *region = region_at(address);
    REQUIRE(region && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, INVALID_VALUE);
    REQUIRE(region->kind != MAPPED, NOT_SUPPORTED);
    region->synchronizes_copies = *(const unsigned *)value;
    return CUDA_SUCCESS;
}

// Of a range from cuMemMap, it gives one allocation.
CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address) {
    ENTER_CONTEXT();
    const struct region *region = region_at(address);
    REQUIRE(region, NOT_FOUND);
    if (start) *start = region->start;
    if (bytes) *bytes = region->bytes;
    return CUDA_SUCCESS;
}
