// Devices, and contexts with the objects that belong to them.
#include <stdio.h>

#include "driver.h"

enum { DEEPEST_STACK = 16 };

static int visible[DEVICES], visible_count;
static struct context primaries[DEVICES];
// Only Weft's are listed, to be counted.
static struct origin *objects;
static __thread struct context *stack[DEEPEST_STACK];
static __thread int depth;

int physical_device(CUdevice device) { return visible[device]; }

CUdevice visible_device(int physical) {
    for (CUdevice device = 0; device < visible_count; device++)
        if (visible[device] == physical) return device;
    return -1;
}

bool is_device(CUdevice device) { return device >= 0 && device < visible_count; }

// As in the real driver, the list ends at the first word that names no device.
static void find_devices(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (const char *at = list ? list : "0,1"; *at >= '0' && *at < '0' + DEVICES; at += 2) {
        if (visible_device(*at - '0') >= 0 || (at[1] && at[1] != ',')) return;
        primaries[visible_count] = (struct context){.device = visible_count, .is_primary = true};
        visible[visible_count++] = *at - '0';
        if (!at[1]) return;
    }
}

CUresult cuInit(unsigned flags) {
    ENTER_AT_ANY_TIME();
    REQUIRE(flags == 0, INVALID_VALUE);
    if (is_initialized) return CUDA_SUCCESS;
    find_devices();
    REQUIRE(visible_count > 0, NO_DEVICE);
    open_memory();
    is_initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 12080;
    return CUDA_SUCCESS;
}

#define ENTER_DEVICE(device)                                                                       \
    ENTER();                                                                                       \
    REQUIRE(is_device(device), INVALID_DEVICE)

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ENTER_DEVICE(device);
    snprintf(name, length, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER_DEVICE(device);
    memset(uuid, 0xa0 + visible[device], sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *, CUdevice) __attribute__((alias("cuDeviceGetUuid_v2")));

static int pci_bus(CUdevice device) { return 0x17 + visible[device]; }

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device) {
    ENTER_DEVICE(device);
    snprintf(id, length, "0000:%02X:00.0", pci_bus(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER_DEVICE(device);
    *bytes = ARENA_BYTES / DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    ENTER_DEVICE(device);
    const int values[][2] = {
        {1, 1024},                  // threads in a block
        {10, 32},                   // threads in a warp
        {16, 2},                    // multiprocessors
        {18, 0},                    // integrated
        {19, 1},                    // maps host memory
        {20, 0},                    // compute mode
        {33, pci_bus(device)},      // PCI bus
        {34, 0},                    // PCI device
        {39, 2048},                 // threads on a multiprocessor
        {41, 1},                    // unified addressing
        {50, 0},                    // PCI domain
        {75, 9},                    // compute capability, major
        {76, 0},                    // and minor
        {83, 1},                    // managed memory
        {88, 0},                    // reaches pageable memory
        {89, 1},                    // shares managed memory with a running host
        {91, 1},                    // takes host addresses of registered memory
        {99, !refuses("register")}, // registers host memory
        {102, 1},                   // cuMemMap
        {110, 1},                   // GPUDirect RDMA with cuMemMap
        {115, 1},                   // pools
        {116, 1},                   // GPUDirect RDMA
        {117, 1},                   // flushes its writes by cuFlushGPUDirectRDMAWrites
        {118, 0},                   // and does not order them otherwise
        {124, !refuses("dma-buf")}, // dma-buf
    };
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        if (values[i][0] != attribute) continue;
        *value = values[i][1];
        return CUDA_SUCCESS;
    }
    violation("device attribute %d is not imitated", attribute);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    ENTER_DEVICE(device);
    REQUIRE(is_device(peer), INVALID_DEVICE);
    *can = device != peer && !refuses("peer-access");
    return CUDA_SUCCESS;
}

struct context *current_context(void) { return depth ? stack[depth - 1] : NULL; }

CUresult check_context(const struct context *context) {
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(context->id, CONTEXT_IS_DESTROYED);
    return CUDA_SUCCESS;
}

void adopt(struct origin *origin, const char *count) {
    struct context *context = current_context();
    *origin = (struct origin){context, context->id, is_weft_calling && count, false, count, NULL};
    if (!origin->is_wefts) return;
    origin->next = objects;
    objects = origin;
    add_to_count(count, 1);
}

CUresult check_origin(const struct origin *origin) {
    REQUIRE(origin, INVALID_HANDLE);
    REQUIRE(origin->context->id == origin->context_id, CONTEXT_IS_DESTROYED);
    if (origin->is_destroyed) violation("a stream, event or module is used after it was destroyed");
    return CUDA_SUCCESS;
}

void destroy(struct origin *origin) {
    if (origin->is_wefts && !origin->is_destroyed) add_to_count(origin->count, -1);
    origin->is_destroyed = true;
}

static CUresult push(struct context *context) {
    if (depth == DEEPEST_STACK) violation("contexts are pushed and not popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

static void activate(struct context *context) {
    static unsigned long long last_id;
    if (is_weft_calling) violation("Weft made a context on device %d", context->device);
    context->id = ++last_id;
    memset(context->reaches, 0, sizeof context->reaches);
    push(context);
    context->legacy = new_legacy_stream();
    depth--;
}

static void deactivate(struct context *context) {
    wait_for_context(context);
    free_memory_of(context);
    for (struct origin *object = objects; object; object = object->next)
        if (object->context == context) destroy(object);
    context->id = 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER_DEVICE(device);
    *context = &primaries[device];
    if (!primaries[device].id) activate(*context);
    primaries[device].retains++;
    if (is_weft_calling) add_to_count("live retains", 1);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER_DEVICE(device);
    REQUIRE(primaries[device].retains > 0, INVALID_CONTEXT);
    if (is_weft_calling) add_to_count("live retains", -1);
    if (--primaries[device].retains == 0) deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    ENTER_DEVICE(device);
    deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
    ENTER_DEVICE(device);
    *flags = 0;
    *is_active = primaries[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    ENTER_DEVICE(device);
    (void)flags;
    *context = zeroed(sizeof **context);
    (*context)->device = device;
    activate(*context);
    return push(*context);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    ENTER();
    TRY(check_context(context));
    REQUIRE(!context->is_primary, INVALID_CONTEXT);
    deactivate(context);
    if (current_context() == context) depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER();
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER();
    if (depth) depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER();
    REQUIRE(context, INVALID_VALUE);
    REQUIRE(context->id || context->is_primary, CONTEXT_IS_DESTROYED);
    return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER();
    REQUIRE(depth, INVALID_CONTEXT);
    if (context) *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER_CONTEXT();
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

static CUresult context_id(CUcontext context, unsigned long long *id) {
    ENTER();
    if (!context) context = current_context();
    TRY(check_context(context));
    *id = context->id;
    return CUDA_SUCCESS;
}

// Drivers before CUDA 12 lack the symbol.
static __typeof__(context_id) *find_context_id(void) {
    return lists("TEST_CUDA_REFUSE", "context-id") ? NULL : context_id;
}

CUresult cuCtxGetId(CUcontext, unsigned long long *) __attribute__((ifunc("find_context_id")));

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER_CONTEXT();
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER_CONTEXT();
    TRY(check_context(peer));
    struct context *context = current_context();
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(peer->device != context->device && !refuses("peer-access"), PEER_ACCESS_UNSUPPORTED);
    REQUIRE(!context->reaches[peer->device], PEER_ACCESS_ALREADY_ENABLED);
    context->reaches[peer->device] = true;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT();
    wait_for_context(current_context());
    return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(int target, int scope) {
    ENTER_CONTEXT();
    REQUIRE(target == 0 && (scope == 100 || scope == 200), INVALID_VALUE);
    return CUDA_SUCCESS;
}
