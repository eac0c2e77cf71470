// MPICH's *_enqueue calls on CUDA streams. With the argument `truncate`, one of them fails.
#include "../../mpi/gpu/gpu.h"
#include <stdatomic.h>
#include <unistd.h>

enum { COUNT = 100000, BYTES = COUNT * sizeof(int) };

static int next, previous;

struct queue {
    CUstream cuda;
    MPIX_Stream stream;
    MPI_Comm comm;
};

static struct queue queue_on(CUstream cuda) {
    struct queue queue = {.cuda = cuda};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda, sizeof cuda);
    CHECK_EQ(MPIX_Stream_create(info, &queue.stream), MPI_SUCCESS);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, queue.stream, &queue.comm);
    MPI_Info_free(&info);
    return queue;
}

// A blocking stream, which the default stream waits for.
static struct queue open_queue(void) {
    CUstream cuda;
    CU(StreamCreate(&cuda, 0));
    return queue_on(cuda);
}

static void close_queue(struct queue queue) {
    MPI_Comm_free(&queue.comm);
    CHECK_EQ(MPIX_Stream_free(&queue.stream), MPI_SUCCESS);
    if (queue.cuda) CU(StreamDestroy(queue.cuda));
}

static void copy_in(struct queue queue, void *to, const void *from, size_t bytes) {
    CU(MemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, queue.cuda));
}

// Element i is `first + i * step`.
static int *numbers(enum allocator allocator, int first, int step) {
    int *made = gpu_allocate(allocator, BYTES), *host = allocate(BYTES);
    for (int i = 0; i < COUNT; i++) host[i] = first + i * step;
    gpu_copy(made, host, BYTES);
    free(host);
    return made;
}

#define CHECK_EACH(memory, expected)                                                               \
    do {                                                                                           \
        int *read = gpu_read(memory, BYTES);                                                       \
        for (int i = 0; i < COUNT; i++) CHECK_EQ(read[i], expected);                               \
        free(read);                                                                                \
    } while (0)

static int count_of(const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

// Stands for a long kernel.
static void stall(void *is_released) {
    for (int waited = 0; !atomic_load((atomic_int *)is_released); waited++) {
        CHECK_MSG(waited < 30000, "an enqueued call has waited for its stream");
        usleep(1000);
    }
}

static void calls_keep_their_place_in_the_stream(CUstream cuda, enum allocator allocator) {
    struct queue queue = queue_on(cuda);
    int *source = numbers(GPU_PLAIN, world_rank, 3), *result = numbers(GPU_PLAIN, -1, 0);
    int *sent = numbers(allocator, -2, 0), *received = numbers(allocator, -3, 0);
    MPI_Status status = {.MPI_TAG = -5};
    atomic_int is_released = 0;
    CU(LaunchHostFunc(cuda, stall, &is_released));
    copy_in(queue, sent, source, BYTES);
    if (world_rank == 0) MPIX_Send_enqueue(sent, COUNT, MPI_INT, next, 7, queue.comm);
    MPIX_Recv_enqueue(received, COUNT, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, queue.comm, &status);
    if (world_rank != 0) MPIX_Send_enqueue(sent, COUNT, MPI_INT, next, 7, queue.comm);
    copy_in(queue, sent, result, BYTES);
    copy_in(queue, result, received, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(status.MPI_TAG, -5);
    atomic_store(&is_released, 1);
    // This waits for every stream.
    gpu_free(GPU_PLAIN, source, BYTES);
    CU(StreamSynchronize(cuda));
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 7 && count_of(&status) == COUNT);
    CHECK_EACH(result, previous + 3 * i);
    close_queue(queue);
}

static void an_exchange_writes_only_what_arrives(struct queue queue) {
    enum { ROWS = 20, WIDTH = 50 };
    int *grid = numbers(GPU_PLAIN, world_rank, 10), *halo = numbers(GPU_PLAIN, -1, 0);
    int *brief = numbers(GPU_POOL, -1, 0), plain = -1;
    MPI_Datatype column, pieces;
    MPI_Request requests[7] = {[6] = MPI_REQUEST_NULL};
    MPI_Status statuses[7];
    MPI_Type_vector(ROWS, 1, WIDTH, MPI_INT, &column);
    MPI_Type_indexed(3, (int[]){2, 13, 5}, (int[]){30, 1, 20}, MPI_INT, &pieces);
    MPI_Type_commit(&column);
    MPI_Type_commit(&pieces);
    MPIX_Irecv_enqueue(halo, 1, pieces, previous, 0, queue.comm, &requests[0]);
    MPIX_Irecv_enqueue(brief, COUNT, MPI_INT, previous, 1, queue.comm, &requests[1]);
    MPIX_Isend_enqueue(grid, 1, column, next, 0, queue.comm, &requests[2]);
    MPIX_Isend_enqueue(grid, 5, MPI_INT, next, 1, queue.comm, &requests[3]);
    MPIX_Irecv_enqueue(halo, COUNT, MPI_INT, MPI_PROC_NULL, 2, queue.comm, &requests[4]);
    MPI_Irecv(&plain, 1, MPI_INT, previous, 3, MPI_COMM_WORLD, &requests[5]);
    MPI_Send(&world_rank, 1, MPI_INT, next, 3, MPI_COMM_WORLD);
    MPI_Type_free(&column);
    MPI_Type_free(&pieces);
    CHECK_EQ(MPIX_Waitall_enqueue(7, requests, statuses), MPI_SUCCESS);
    for (int i = 0; i < 7; i++) CHECK(requests[i] == MPI_REQUEST_NULL);
    CU(StreamSynchronize(queue.cuda));
    CHECK(count_of(&statuses[0]) == ROWS && count_of(&statuses[1]) == 5);
    CHECK(statuses[1].MPI_TAG == 1 && statuses[1].MPI_ERROR == MPI_SUCCESS);
    CHECK(statuses[4].MPI_SOURCE == MPI_PROC_NULL && statuses[5].MPI_TAG == 3);
    CHECK_EQ(plain, previous);
    CHECK_EACH(brief, i < 5 ? previous + 10 * i : -1);
    CHECK_EACH(halo, i >= 30 && i < 32   ? previous + 10 * WIDTH * (i - 30)
                     : i >= 1 && i < 14  ? previous + 10 * WIDTH * (i + 1)
                     : i >= 20 && i < 25 ? previous + 10 * WIDTH * (i - 5)
                                         : -1);
}

static void a_program_may_run_far_ahead(struct queue queue) {
    int *value = numbers(GPU_PLAIN, world_rank, 1), *incoming = numbers(GPU_PLAIN, -1, 0);
    long allocations = gpu_count("cuMemHostAlloc");
    for (int round = 0; round < 10 * world_size + 1; round++) {
        MPI_Request request;
        MPIX_Irecv_enqueue(incoming, COUNT, MPI_INT, previous, 0, queue.comm, &request);
        MPIX_Send_enqueue(value, COUNT, MPI_INT, next, 0, queue.comm);
        MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
        CHECK(request == MPI_REQUEST_NULL);
        copy_in(queue, value, incoming, BYTES);
    }
    CHECK(gpu_count("cuMemHostAlloc") - allocations <= 1);
    CU(StreamSynchronize(queue.cuda));
    CHECK_EACH(value, previous + i);
}

static void reductions_follow_each_other(struct queue queue) {
    int *input = numbers(GPU_PLAIN, world_rank, 1), *sum = numbers(GPU_PLAIN, -1, 0);
    int *spaced = numbers(GPU_PLAIN, -1, 0), *last = numbers(GPU_PINNED, -1, 0);
    int n = world_size, ranks = n * (n - 1) / 2;
    MPI_Datatype evens;
    MPI_Type_vector(100, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPIX_Allreduce_enqueue(input, sum, COUNT, MPI_INT, MPI_SUM, queue.comm);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, sum, COUNT, MPI_INT, MPI_SUM, queue.comm);
    MPIX_Allreduce_enqueue(input, sum, 0, MPI_INT, MPI_SUM, queue.comm);
    MPIX_Allreduce_enqueue(input, spaced, 1, evens, MPI_SUM, queue.comm);
    MPI_Type_free(&evens);
    if (world_rank == 0) {
        CU(StreamSynchronize(queue.cuda));
        MPI_Allreduce(gpu_read(sum, BYTES), last, COUNT, MPI_INT, MPI_SUM, queue.comm);
    } else {
        MPIX_Allreduce_enqueue(sum, last, COUNT, MPI_INT, MPI_SUM, queue.comm);
    }
    CU(CtxSynchronize());
    CHECK_EACH(sum, n * (ranks + n * i));
    CHECK_EACH(last, n * n * (ranks + n * i));
    CHECK_EACH(spaced, i < 200 && i % 2 == 0 ? ranks + n * i : -1);
}

// Mapping the sender's memory could wait for the held stream.
static void a_plain_send_matches(struct queue queue) {
    int *data = numbers(GPU_PLAIN, world_rank, 1);
    long opened = gpu_count("cuIpcOpenMemHandle");
    if (world_rank == 0) MPI_Send(data, COUNT, MPI_INT, 1, 0, queue.comm);
    if (world_rank == 1)
        MPIX_Recv_enqueue(data, COUNT, MPI_INT, 0, 0, queue.comm, MPI_STATUS_IGNORE);
    CU(StreamSynchronize(queue.cuda));
    CHECK_EACH(data, (world_rank == 1 ? 0 : world_rank) + i);
    CHECK_EQ(gpu_count("cuIpcOpenMemHandle"), opened);
}

// Rank 0's first stream waits for an answer to what its second has yet to send.
static void streams_do_not_wait_for_each_other(struct queue first) {
    struct queue second = open_queue();
    int *question = numbers(GPU_PLAIN, world_rank, 1), *answer = numbers(GPU_PLAIN, -1, 0);
    if (world_rank == 0) {
        MPIX_Recv_enqueue(answer, COUNT, MPI_INT, 1, 0, first.comm, MPI_STATUS_IGNORE);
        MPIX_Send_enqueue(question, COUNT, MPI_INT, 1, 0, second.comm);
    } else if (world_rank == 1) {
        MPIX_Recv_enqueue(answer, COUNT, MPI_INT, 0, 0, second.comm, MPI_STATUS_IGNORE);
        CU(StreamSynchronize(second.cuda));
        MPIX_Send_enqueue(answer, COUNT, MPI_INT, 0, 0, first.comm);
    }
    CU(CtxSynchronize());
    CHECK_EACH(answer, world_rank < 2 ? i : -1);
    close_queue(second);
}

static void mistakes_lose_nothing(void) {
    struct queue queue = open_queue();
    int *sent = numbers(GPU_PLAIN, world_rank, 1), *received = numbers(GPU_PLAIN, -1, 0);
    MPI_Request send, receive;
    MPI_Comm_set_errhandler(queue.comm, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPIX_Send_enqueue(sent, 1, MPI_INT, world_size, 0, queue.comm), MPI_ERR_RANK);
    CHECK_ERROR(MPIX_Allreduce_enqueue(sent, received, 1, MPI_INT, MPI_MINLOC, queue.comm),
                MPI_ERR_OP);
    CU(StreamBeginCapture(queue.cuda, 0));
    CHECK_ERROR(MPIX_Send_enqueue(sent, 1, MPI_INT, next, 0, queue.comm),
                MPI_ERR_UNSUPPORTED_OPERATION);
    CU(StreamEndCapture(queue.cuda, &(void *){NULL}));
    MPIX_Isend_enqueue(sent, COUNT, MPI_INT, next, 0, queue.comm, &send);
    MPIX_Irecv_enqueue(received, COUNT, MPI_INT, previous, 0, queue.comm, &receive);
    CHECK_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Comm_free(&queue.comm);
    CHECK_ERROR(MPIX_Stream_free(&queue.stream), MPI_ERR_OTHER);
    CHECK_EQ(MPI_Request_free(&send), MPI_SUCCESS);
    CU(StreamDestroy(queue.cuda));
    CHECK_EQ(MPIX_Stream_free(&queue.stream), MPI_SUCCESS);
    CHECK_EACH(received, previous + i);
}

int main(int argc, char **argv) {
    gpu_start();
    return_errors();
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    struct queue queue = open_queue();
    int *data = numbers(GPU_PLAIN, world_rank, 0);
    if (argc > 1 && strcmp(argv[1], "truncate") == 0) {
        if (world_rank == 0) MPIX_Send_enqueue(data, 2, MPI_INT, 1, 0, queue.comm);
        if (world_rank == 1)
            MPIX_Recv_enqueue(data, 1, MPI_INT, 0, 0, queue.comm, &(MPI_Status){0});
        return gpu_finish();
    }

    calls_keep_their_place_in_the_stream(NULL, GPU_PLAIN);
    for (enum allocator allocator = 0; allocator < GPU_HOST; allocator++) {
        CUstream cuda;
        CU(StreamCreate(&cuda, allocator % 2 ? CU_STREAM_NON_BLOCKING : 0));
        calls_keep_their_place_in_the_stream(cuda, allocator);
    }
    an_exchange_writes_only_what_arrives(queue);
    a_program_may_run_far_ahead(queue);
    reductions_follow_each_other(queue);
    a_plain_send_matches(queue);
    const char *refused = getenv("TEST_CUDA_REFUSE");
    if (!refused || !strstr(refused, "memory-operations"))
        streams_do_not_wait_for_each_other(queue);
    mistakes_lose_nothing();

    // MPI_Finalize waits for what is left.
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, queue.comm);
    int status = gpu_finish();
    CHECK_EACH(data, world_size * (world_size - 1) / 2);
    return status;
}
