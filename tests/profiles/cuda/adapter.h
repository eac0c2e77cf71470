// How an imitated RDMA adapter reaches the stand-in driver's device memory, in any process.
#ifndef ADAPTER_H
#define ADAPTER_H

#include <stdbool.h>
#include <stdint.h>

// Device addresses cannot be read or written. Their bytes are mapped one arena further on.
#define ARENA_START (UINT64_C(1) << 45)
#define ARENA_BYTES (UINT64_C(1) << 38)

static inline bool is_device_address(uint64_t address) {
    return address - ARENA_START < ARENA_BYTES;
}

static inline char *bytes_behind(uint64_t address) {
    return (char *)(is_device_address(address) ? address + ARENA_BYTES : address);
}

// The contents of the file that stands for a dma-buf.
struct dma_buf {
    uint64_t address, length, buffer_id;
};

#endif
