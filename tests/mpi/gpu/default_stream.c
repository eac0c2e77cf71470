// A call's buffers wait for the work that is in the default stream. A nonblocking call
// returns without waiting for it.
// @ranks 2
// @on gpu gpu-tcp gpu-connected
#include <stdatomic.h>

#include "messages.h"

enum { ROOM = LARGEST_PROTOCOL_SIZE, PATIENCE_MILLISECONDS = 20000 };
enum call { IMMEDIATE, PERSISTENT, COLLECTIVE, CALLS };

static atomic_bool is_open, has_given_up;
static char *device, *pinned, *older;

static void gate(void *milliseconds) {
    for (intptr_t left = (intptr_t)milliseconds; left > 0 && !is_open; left--) usleep(1000);
    has_given_up = !is_open;
}

static void copy_behind_a_gate(void *to, const void *from, int bytes, intptr_t milliseconds) {
    is_open = 0;
    CU(LaunchHostFunc(NULL, gate, (void *)milliseconds));
    CU(MemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, NULL));
}

static void begin(enum call call, int bytes, MPI_Request *request) {
    if (call == PERSISTENT) MPI_Start(request);
    else if (call == COLLECTIVE) MPI_Ibcast(device, bytes, MPI_BYTE, 0, WORLD, request);
    else if (world_rank == 0) MPI_Isend(device, bytes, MPI_BYTE, 1, 0, WORLD, request);
    else MPI_Irecv(device, bytes, MPI_BYTE, 0, 0, WORLD, request);
}

// The sender's stream has yet to write the buffer, or the receiver's has yet to read it.
static void nonblocking(enum call call, int bytes, int late_rank) {
    static uint64_t seed;
    MPI_Request request;
    int is_late = world_rank == late_rank, is_done;
    seed += 2;
    if (call == PERSISTENT && world_rank == 0)
        MPI_Send_init(device, bytes, MPI_BYTE, 1, 0, WORLD, &request);
    if (call == PERSISTENT && world_rank == 1)
        MPI_Recv_init(device, bytes, MPI_BYTE, 0, 0, WORLD, &request);
    fill_pattern(pinned, bytes, seed);
    gpu_fill_pattern(device, bytes, world_rank || is_late ? seed + 1 : seed);
    if (is_late && world_rank == 0)
        copy_behind_a_gate(device, pinned, bytes, PATIENCE_MILLISECONDS);
    if (is_late && world_rank == 1) copy_behind_a_gate(older, device, bytes, PATIENCE_MILLISECONDS);

    begin(call, bytes, &request);
    for (int i = 0; is_late && i < 10; i++) {
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        CHECK_MSG(!has_given_up, "call %d of %d bytes waited for the stream", call, bytes);
        CHECK_MSG(!is_done, "call %d of %d bytes was done before the stream", call, bytes);
        usleep(1000);
    }
    is_open = 1;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    GPU_CHECK_PATTERN(device, bytes, seed);
    CU(StreamSynchronize(NULL));
    if (is_late && world_rank == 1) GPU_CHECK_PATTERN(older, bytes, seed + 1);
    if (call == PERSISTENT) MPI_Request_free(&request);
}

// Here the gate opens by itself.
static void blocking(int bytes) {
    fill_pattern(pinned, bytes, bytes);
    gpu_set(device, 0, bytes);
    if (world_rank == 0) copy_behind_a_gate(device, pinned, bytes, 20);
    if (world_rank == 0) MPI_Send(device, bytes, MPI_BYTE, 1, 0, WORLD);
    else receive_pattern(bytes, 0, 0, bytes);

    gpu_set(device, 0, bytes);
    copy_behind_a_gate(device, pinned, bytes, 20);
    MPI_Allreduce(device, older, bytes, MPI_BYTE, MPI_BAND, WORLD);
    GPU_CHECK_PATTERN(older, bytes, bytes);
    has_given_up = 0;
}

int main(void) {
    gpu_start();
    device = gpu_allocate(GPU_PLAIN, ROOM);
    older = gpu_allocate(GPU_PLAIN, ROOM);
    pinned = gpu_allocate(GPU_PINNED, ROOM);
    for (int i = 1; i < PROTOCOLS; i++) {
        for (enum call call = 0; call < CALLS; call++)
            for (int late_rank = 0; late_rank < 2; late_rank++)
                nonblocking(call, PROTOCOL_SIZES[i], late_rank);
        blocking(PROTOCOL_SIZES[i]);
    }
    return gpu_finish();
}
