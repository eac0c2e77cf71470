// Truncation, cancelling, probes and buffered sends, with device buffers at both ends.
// @ranks 2
// @on gpu gpu-tcp gpu-connected
#include "messages.h"

enum { ROOM = LARGEST_PROTOCOL_SIZE + FENCE };

static char *memory;

static void check_fence_at(int offset) {
    char fence[FENCE];
    gpu_copy(fence, memory + offset, FENCE);
    CHECK(is_fence(fence));
}

static void prepare(int bytes, uint64_t seed) {
    if (world_rank == 0) gpu_fill_pattern(memory, bytes, seed);
    else gpu_set(memory, FENCE_BYTE, bytes + FENCE);
}

static void truncation(int bytes, int room, enum arrival arrival) {
    prepare(bytes, 1);
    if (world_rank == 0) return send_when(arrival, memory, bytes, MPI_BYTE, 1);
    CHECK_ERROR(receive_when(arrival, memory, room, MPI_BYTE, 0, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    check_fence_at(room);
}

static int cancel(MPI_Request *request) {
    MPI_Status status;
    int is_cancelled;
    CHECK_EQ(MPI_Cancel(request), MPI_SUCCESS);
    CHECK_EQ(MPI_Wait(request, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &is_cancelled);
    return is_cancelled;
}

static void cancelling(int bytes) {
    MPI_Request request;
    int is_cancelled;
    prepare(bytes, 2);
    if (world_rank == 1) {
        MPI_Irecv(memory, bytes, MPI_BYTE, 0, 1, WORLD, &request);
        CHECK(cancel(&request));
        check_fence_at(0);
        signal_to(0);
    } else {
        await_signal_from(1);
        MPI_Isend(memory, bytes, MPI_BYTE, 1, 1, WORLD, &request);
        is_cancelled = cancel(&request);
        gpu_set(memory, 0, bytes);
    }
    MPI_Bcast(&is_cancelled, 1, MPI_INT, 0, WORLD);
    if (world_rank == 0) return;
    int has_come;
    if (!is_cancelled) receive_pattern(bytes, 0, 1, 2);
    MPI_Iprobe(0, 1, WORLD, &has_come, MPI_STATUS_IGNORE);
    CHECK(!has_come);
}

static void matched_probe(int bytes) {
    MPI_Message message;
    MPI_Status status;
    prepare(bytes, 3);
    if (world_rank == 0) return send_when(UNEXPECTED, memory, bytes, MPI_BYTE, 1);
    MPI_Mprobe(0, 0, WORLD, &message, &status);
    CHECK_STATUS(status, 0, 0, bytes);
    CHECK_EQ(MPI_Mrecv(memory, bytes + FENCE, MPI_BYTE, &message, &status), MPI_SUCCESS);
    GPU_CHECK_PATTERN(memory, bytes, 3);
    check_fence_at(bytes);
}

// The sender's buffer is gone before the receive is posted.
static void buffered(int bytes) {
    if (world_rank == 1) {
        await_signal_from(0);
        CHECK_EQ(MPI_Recv(memory, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
        GPU_CHECK_PATTERN(memory, bytes, 4);
        return;
    }
    int room = bytes + MPI_BSEND_OVERHEAD;
    void *attached = allocate(room), *brief = gpu_allocate(GPU_PLAIN, bytes);
    gpu_fill_pattern(brief, bytes, 4);
    MPI_Buffer_attach(attached, room);
    CHECK_EQ(MPI_Bsend(brief, bytes, MPI_BYTE, 1, 0, WORLD), MPI_SUCCESS);
    gpu_set(brief, 0, bytes);
    gpu_free(GPU_PLAIN, brief, bytes);
    signal_to(1);
    MPI_Buffer_detach(&attached, &room);
    free(attached);
}

int main(void) {
    gpu_start();
    return_errors();
    for (enum allocator allocator = GPU_PLAIN; allocator <= GPU_POOL; allocator++) {
        memory = gpu_allocate(allocator, ROOM);
        for (int i = 1; i < PROTOCOLS; i++) {
            int bytes = PROTOCOL_SIZES[i];
            for (enum arrival arrival = EXPECTED; arrival <= UNEXPECTED; arrival++) {
                truncation(bytes, bytes - 1, arrival);
                truncation(bytes, bytes / 100, arrival);
            }
            cancelling(bytes);
            matched_probe(bytes);
            buffered(bytes);
        }
        gpu_free(allocator, memory, ROOM);
    }
    return gpu_finish();
}
