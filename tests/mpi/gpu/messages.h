// Checked messages between the buffers of ranks 0 and 1.
#ifndef MESSAGES_H
#define MESSAGES_H

#include "../p2p/p2p.h"
#include "gpu.h"

// Whether the ranks reach each other through shared memory.
static inline int shares_a_host(void) { return getenv("WEFT_TRANSPORTS") == NULL; }

// Managed memory is slow on some real hosts.
static inline size_t most_of(enum allocator allocator, size_t bytes) {
    return allocator == GPU_MANAGED && bytes > 128 * KIB ? 128 * KIB : bytes;
}

// Both ranks call it, each with its own memory.
static inline void deliver(void *memory, int bytes, int sender, enum arrival arrival) {
    static uint64_t deliveries;
    uint64_t seed = deliveries++;
    if (world_rank == sender) {
        gpu_fill_pattern(memory, bytes, seed);
        send_when(arrival, memory, bytes, MPI_BYTE, !sender);
        // The buffer is ours again, so this must not reach the receiver.
        gpu_set(memory, 0, bytes);
        return;
    }
    MPI_Status status;
    receive_when(arrival, memory, bytes, MPI_BYTE, sender, &status);
    CHECK_STATUS(status, sender, 0, bytes);
    GPU_CHECK_PATTERN(memory, bytes, seed);
}

// Each protocol in both directions.
static inline void deliver_each_protocol(void *memory) {
    for (int i = 0; i < 2 * PROTOCOLS; i++)
        deliver(memory, PROTOCOL_SIZES[i / 2], i % 2, i / 2 % 2);
}

// Adds rank + 1 + index over all ranks, in place.
static inline void check_a_sum(void *memory, int count) {
    int *values = allocate(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = world_rank + 1 + i;
    gpu_copy(memory, values, count * sizeof *values);
    MPI_Allreduce(MPI_IN_PLACE, memory, count, MPI_INT, MPI_SUM, WORLD);
    gpu_copy(values, memory, count * sizeof *values);
    for (int i = 0; i < count; i++)
        CHECK_EQ(values[i], world_size * (world_size + 1) / 2 + world_size * i);
    free(values);
}

// Sends the even ints of rank 0 to the odd ints of rank 1.
static inline void check_a_stride(int *memory, int count) {
    MPI_Datatype alternate;
    MPI_Type_vector(count / 2, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    int *values = allocate(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = world_rank ? -1 : i;
    gpu_copy(memory, values, count * sizeof *values);
    if (world_rank == 0) MPI_Send(memory, 1, alternate, 1, 0, WORLD);
    else MPI_Recv(memory + 1, 1, alternate, 0, 0, WORLD, MPI_STATUS_IGNORE);
    gpu_copy(values, memory, count * sizeof *values);
    for (int i = 0; world_rank && i < count; i++) CHECK_EQ(values[i], i % 2 ? i - 1 : -1);
    free(values);
    MPI_Type_free(&alternate);
}

// Every kind of work on memory of LARGEST_PROTOCOL_SIZE bytes.
static inline void use_in_every_way(void *memory) {
    enum { INTS = 100000 };
    deliver_each_protocol(memory);
    check_a_sum(memory, 3);
    check_a_sum(memory, INTS);
    check_a_stride(memory, 10);
    check_a_stride(memory, INTS);
}

#endif
