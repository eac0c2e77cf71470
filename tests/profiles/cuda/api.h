// The part of CUDA's driver API that Weft and its tests use, so that neither needs CUDA to build.
#ifndef CUDA_API_H
#define CUDA_API_H

#include <stddef.h>
#include <stdint.h>

typedef int CUresult, CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct context *CUcontext;
typedef struct stream *CUstream;
typedef struct event *CUevent;
typedef struct module *CUmodule;
typedef struct function *CUfunction;
typedef void (*CUhostFn)(void *);

typedef struct {
    char bytes[16];
} CUuuid;

typedef struct {
    char reserved[64];
} CUipcMemHandle;

typedef struct {
    int type, id;
} CUmemLocation;

typedef struct {
    int type, requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char compressionType, gpuDirectRDMACapable, reserved[6];
} CUmemAllocationProp;

typedef struct {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

typedef struct {
    struct copy_side {
        size_t x, y;
        int memoryType;
        void *host;
        CUdeviceptr device;
        void *array;
        size_t pitch;
    } src, dst;
    size_t WidthInBytes, Height;
} CUDA_MEMCPY2D;

#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
    CUDA_ERROR_INVALID_PTX = 218,
    CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
    CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
    CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
    CUDA_ERROR_NOT_PERMITTED = 800,
    CUDA_ERROR_NOT_SUPPORTED = 801,
};

enum {
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
    CU_POINTER_ATTRIBUTE_HOST_POINTER = 4,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_POINTER_ATTRIBUTE_MAPPED = 13,
    CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE = 15,
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17,
    CU_POINTER_ATTRIBUTE_MAPPING_SIZE = 18,
    CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR = 19,
};

enum {
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_UNIFIED = 4,
    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
    CU_STREAM_WAIT_VALUE_GEQ = 0,
    CU_STREAM_WAIT_VALUE_EQ = 1,
    CU_STREAM_WAIT_VALUE_AND = 2,
    CU_STREAM_WAIT_VALUE_NOR = 3,
};

// Each function's name without `cu`, the suffix of its symbol, and its parameters.
// clang-format off
#define CUDA_FUNCTIONS(X) \
    X(Init, , unsigned) \
    X(DriverGetVersion, , int *) \
    X(GetErrorName, , CUresult, const char **) \
    X(GetErrorString, , CUresult, const char **) \
    X(DeviceGet, , CUdevice *, int) \
    X(DeviceGetCount, , int *) \
    X(DeviceGetName, , char *, int, CUdevice) \
    X(DeviceGetUuid, _v2, CUuuid *, CUdevice) \
    X(DeviceGetPCIBusId, , char *, int, CUdevice) \
    X(DeviceGetAttribute, , int *, int, CUdevice) \
    X(DeviceTotalMem, _v2, size_t *, CUdevice) \
    X(DeviceCanAccessPeer, , int *, CUdevice, CUdevice) \
    X(DevicePrimaryCtxRetain, , CUcontext *, CUdevice) \
    X(DevicePrimaryCtxRelease, _v2, CUdevice) \
    X(DevicePrimaryCtxReset, _v2, CUdevice) \
    X(DevicePrimaryCtxGetState, , CUdevice, unsigned *, int *) \
    X(CtxCreate, _v2, CUcontext *, unsigned, CUdevice) \
    X(CtxDestroy, _v2, CUcontext) \
    X(CtxGetCurrent, , CUcontext *) \
    X(CtxSetCurrent, , CUcontext) \
    X(CtxPushCurrent, _v2, CUcontext) \
    X(CtxPopCurrent, _v2, CUcontext *) \
    X(CtxGetDevice, , CUdevice *) \
    X(CtxGetId, , CUcontext, unsigned long long *) \
    X(CtxGetStreamPriorityRange, , int *, int *) \
    X(CtxEnablePeerAccess, , CUcontext, unsigned) \
    X(CtxSynchronize, , void) \
    X(FlushGPUDirectRDMAWrites, , int, int) \
    X(MemAlloc, _v2, CUdeviceptr *, size_t) \
    X(MemAllocManaged, , CUdeviceptr *, size_t, unsigned) \
    X(MemAllocAsync, , CUdeviceptr *, size_t, CUstream) \
    X(MemFree, _v2, CUdeviceptr) \
    X(MemFreeAsync, , CUdeviceptr, CUstream) \
    X(MemHostAlloc, , void **, size_t, unsigned) \
    X(MemFreeHost, , void *) \
    X(MemHostRegister, _v2, void *, size_t, unsigned) \
    X(MemHostUnregister, , void *) \
    X(MemHostGetDevicePointer, _v2, CUdeviceptr *, void *, unsigned) \
    X(MemGetAllocationGranularity, , size_t *, const CUmemAllocationProp *, int) \
    X(MemAddressReserve, , CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long) \
    X(MemAddressFree, , CUdeviceptr, size_t) \
    X(MemCreate, , CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, \
      unsigned long long) \
    X(MemRelease, , CUmemGenericAllocationHandle) \
    X(MemMap, , CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) \
    X(MemUnmap, , CUdeviceptr, size_t) \
    X(MemSetAccess, , CUdeviceptr, size_t, const CUmemAccessDesc *, size_t) \
    X(MemGetAddressRange, _v2, CUdeviceptr *, size_t *, CUdeviceptr) \
    X(MemGetHandleForAddressRange, , void *, CUdeviceptr, size_t, int, unsigned long long) \
    X(PointerGetAttribute, , void *, int, CUdeviceptr) \
    X(PointerGetAttributes, , unsigned, int *, void **, CUdeviceptr) \
    X(PointerSetAttribute, , const void *, int, CUdeviceptr) \
    X(IpcGetMemHandle, , CUipcMemHandle *, CUdeviceptr) \
    X(IpcOpenMemHandle, _v2, CUdeviceptr *, CUipcMemHandle, unsigned) \
    X(IpcCloseMemHandle, , CUdeviceptr) \
    X(Memcpy, , CUdeviceptr, CUdeviceptr, size_t) \
    X(MemcpyAsync, , CUdeviceptr, CUdeviceptr, size_t, CUstream) \
    X(Memcpy2DAsync, _v2, const CUDA_MEMCPY2D *, CUstream) \
    X(MemsetD8Async, , CUdeviceptr, unsigned char, size_t, CUstream) \
    X(StreamCreate, , CUstream *, unsigned) \
    X(StreamCreateWithPriority, , CUstream *, unsigned, int) \
    X(StreamDestroy, _v2, CUstream) \
    X(StreamGetCtx, , CUstream, CUcontext *) \
    X(StreamBeginCapture, _v2, CUstream, int) \
    X(StreamEndCapture, , CUstream, void **) \
    X(StreamIsCapturing, , CUstream, int *) \
    X(StreamQuery, , CUstream) \
    X(StreamSynchronize, , CUstream) \
    X(StreamWaitEvent, , CUstream, CUevent, unsigned) \
    X(StreamWaitValue32, _v2, CUstream, CUdeviceptr, uint32_t, unsigned) \
    X(StreamWriteValue32, _v2, CUstream, CUdeviceptr, uint32_t, unsigned) \
    X(LaunchHostFunc, , CUstream, CUhostFn, void *) \
    X(EventCreate, , CUevent *, unsigned) \
    X(EventDestroy, _v2, CUevent) \
    X(EventRecord, , CUevent, CUstream) \
    X(EventQuery, , CUevent) \
    X(EventSynchronize, , CUevent) \
    X(ModuleLoadData, , CUmodule *, const void *) \
    X(ModuleLoadDataEx, , CUmodule *, const void *, unsigned, int *, void **) \
    X(ModuleUnload, , CUmodule) \
    X(ModuleGetFunction, , CUfunction *, CUmodule, const char *) \
    X(LaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, CUstream, void **, void **)
// clang-format on

#endif
