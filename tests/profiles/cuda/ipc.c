// Device memory for other processes, and for adapters.
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

#define MAGIC 0x49504321

union handle {
    CUipcMemHandle opaque;
    struct {
        int magic, process, file, physical_device;
        uint64_t offset, bytes, buffer_id;
        char host[24];
    };
};

static void name_host(union handle *handle) {
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    memcpy(handle->host, name, sizeof handle->host);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *opaque, CUdeviceptr address) {
    ENTER_CONTEXT();
    const struct region *region = region_at(address);
    REQUIRE(!refuses("ipc"), NOT_SUPPORTED);
    REQUIRE(region && region->kind == PLAIN, INVALID_VALUE);
    REQUIRE(region->context == current_context(), INVALID_CONTEXT);
    union handle handle = {.magic = MAGIC,
                           .process = getpid(),
                           .file = memory_file,
                           .physical_device = physical_device(region->device),
                           .offset = region->extent->offset,
                           .bytes = region->bytes,
                           .buffer_id = region->buffer_id};
    name_host(&handle);
    struct header header = {region->buffer_id};
    REQUIRE(pwrite(memory_file, &header, sizeof header, handle.offset - PAGE) > 0, OUT_OF_MEMORY);
    *opaque = handle.opaque;
    return CUDA_SUCCESS;
}

static bool is_import_of(const struct region *region, const void *handle) {
    return region->kind == IMPORTED && region->context == current_context() &&
           memcmp(&region->handle, handle, sizeof region->handle) == 0;
}

static CUresult import(CUdeviceptr *address, const union handle *handle, int file) {
    struct header header = {0};
    REQUIRE(pread(file, &header, sizeof header, handle->offset - PAGE) > 0, INVALID_HANDLE);
    REQUIRE(header.buffer_id == handle->buffer_id, INVALID_HANDLE);
    struct region *region = find_region(is_import_of, handle);
    if (!region) {
        region = add_region(IMPORTED, 0, handle->bytes);
        region->device = visible_device(handle->physical_device);
        region->handle = handle->opaque;
        region->header = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, handle->offset - PAGE);
        map_region(region, file, handle->offset);
    }
    region->opened++;
    *address = region->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle opaque, unsigned flags) {
    ENTER_CONTEXT();
    union handle handle = {opaque}, here;
    name_host(&here);
    REQUIRE(!refuses("ipc") && !refuses("ipc-open"), NOT_SUPPORTED);
    REQUIRE(handle.magic == MAGIC && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
    REQUIRE(memcmp(handle.host, here.host, sizeof here.host) == 0, INVALID_HANDLE);
    REQUIRE(handle.process != getpid(), INVALID_CONTEXT);
    CUdevice device = visible_device(handle.physical_device);
    REQUIRE(device >= 0, INVALID_VALUE);
    if (device != current_context()->device && !current_context()->reaches[device])
        REQUIRE(flags && !refuses("peer-access"), PEER_ACCESS_UNSUPPORTED);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.process, handle.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(file >= 0, INVALID_HANDLE);
    CUresult result = import(address, &handle, file);
    close(file);
    return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    ENTER_CONTEXT();
    struct region *region = region_at(address);
    REQUIRE(region && region->kind == IMPORTED && region->start == address, INVALID_VALUE);
    REQUIRE(region->context == current_context(), INVALID_CONTEXT);
    if (--region->opened == 0) remove_region(region);
    return CUDA_SUCCESS;
}

void check_exporter(const struct region *region) {
    if (region && region->kind == IMPORTED && region->header->buffer_id == 0)
        violation("the IPC mapping at %#lx is used after its memory was freed", region->start);
}

CUresult cuMemGetHandleForAddressRange(void *descriptor, CUdeviceptr address, size_t bytes,
                                       int type, unsigned long long flags) {
    ENTER_CONTEXT();
    const struct region *region = region_at(address);
    REQUIRE(!refuses("dma-buf"), NOT_SUPPORTED);
    REQUIRE(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags <= 1, INVALID_VALUE);
    REQUIRE(region && (region->kind == PLAIN || region->kind == MAPPED), INVALID_VALUE);
    REQUIRE(bytes && address % PAGE == 0 && bytes % PAGE == 0, INVALID_VALUE);
    // An allocation has all of its last page.
    REQUIRE(is_whole(address, bytes - PAGE + 1), INVALID_VALUE);
    struct dma_buf contents = {address, bytes, region->buffer_id};
    int file = *(int *)descriptor = memfd_create("dma-buf", MFD_CLOEXEC);
    REQUIRE(pwrite(file, &contents, sizeof contents, 0) > 0, OUT_OF_MEMORY);
    return CUDA_SUCCESS;
}
