// The calls that start and complete requests.
#include "calls.h"

static struct call **take_requests(int count, const MPI_Request *requests) {
    struct call **calls = allocate(count > 0 ? count * sizeof *calls : 0);
    for (int i = 0; requests && i < count; i++) calls[i] = take_request(&requests[i]);
    return calls;
}

// `done` of the requests are complete: those at `indices`, or else the first ones.
static int settle(int error, struct call **calls, int count, const MPI_Request *requests, int done,
                  const int *indices) {
    for (int i = 0; i < done; i++) {
        int index = indices ? indices[i] : i;
        if (index >= 0 && index < count && calls[index]) complete(calls[index]);
    }
    for (int i = 0; i < count; i++) {
        if (calls[i] && requests[i] == MPI_REQUEST_NULL) retire(calls[i]);
        else if (calls[i]) put_back(calls[i]);
    }
    if (done > 0) refresh_windows();
    free(calls);
    return error;
}

// A call that fails may have set none of its results.
#define COMPLETING(name, parameters, arguments, count, requests, done, indices)                    \
    int MPI_##name parameters {                                                                    \
        struct call **calls = take_requests(count, requests);                                      \
        int error = PMPI_##name arguments, class = MPI_SUCCESS;                                    \
        if (error != MPI_SUCCESS) PMPI_Error_class(error, &class);                                 \
        bool has_results = !class || class == MPI_ERR_IN_STATUS || class == MPI_ERR_TRUNCATE;      \
        return settle(error, calls, count, requests, has_results ? (done) : 0, indices);           \
    }

// clang-format off
COMPLETING(Wait, (MPI_Request *r, MPI_Status *s), (r, s), 1, r, 1, NULL)
COMPLETING(Test, (MPI_Request *r, int *flag, MPI_Status *s), (r, flag, s), 1, r, *flag, NULL)
COMPLETING(Request_get_status, (MPI_Request r, int *flag, MPI_Status *s), (r, flag, s),
           1, &r, *flag, NULL)
COMPLETING(Waitall, (int n, MPI_Request r[], MPI_Status *s), (n, r, s), n, r, n, NULL)
COMPLETING(Waitany, (int n, MPI_Request r[], int *at, MPI_Status *s), (n, r, at, s), n, r, 1, at)
#define ALL(name, array) \
    COMPLETING(name, (int n, array, int *flag, MPI_Status *s), (n, r, flag, s), \
               n, r, *flag ? n : 0, NULL)
#define ANY(name, array) \
    COMPLETING(name, (int n, array, int *at, int *flag, MPI_Status *s), (n, r, at, flag, s), \
               n, r, *flag, at)
#define SOME(name, array) \
    COMPLETING(name, (int n, array, int *done, int at[], MPI_Status *s), (n, r, done, at, s), \
               n, r, *done, at)
ALL(Testall, MPI_Request r[])
ALL(Request_get_status_all, const MPI_Request r[])
ANY(Testany, MPI_Request r[])
ANY(Request_get_status_any, const MPI_Request r[])
SOME(Waitsome, MPI_Request r[])
SOME(Testsome, MPI_Request r[])
SOME(Request_get_status_some, const MPI_Request r[])
// clang-format on

static void start_request(const MPI_Request *request) {
    struct call *call = take_request(request);
    if (!call) return;
    if (call->is_persistent && !call->is_active) start(call);
    put_back(call);
}

int MPI_Start(MPI_Request *request) {
    start_request(request);
    return PMPI_Start(request);
}

int MPI_Startall(int count, MPI_Request requests[]) {
    for (int i = 0; requests && i < count; i++) start_request(&requests[i]);
    return PMPI_Startall(count, requests);
}

// The buffers of an active request are kept, since nothing will say when they are free.
int MPI_Request_free(MPI_Request *request) {
    struct call *call = take_request(request);
    int error = PMPI_Request_free(request);
    if (!call) return error;
    if (error == MPI_SUCCESS) call->request = MPI_REQUEST_NULL;
    if (error == MPI_SUCCESS && !call->is_active) retire(call);
    else put_back(call);
    return error;
}

static void *move_partitions(struct call *call, const void *host, enum use use, int partitions,
                             MPI_Count count, MPI_Datatype type) {
    void *moved = partitions > 0 ? move(call, host, use, partitions * count, type) : (void *)host;
    MPI_Count bound, extent;
    if (call->count) PMPI_Type_get_extent_c(type, &bound, &extent);
    if (call->count) call->partition_bytes = count * extent;
    return moved;
}

#define PARTITIONED(name, pointer, use)                                                            \
    PERSISTENT(name,                                                                               \
               (pointer buf, int parts, int n, MPI_Datatype type, int peer, int tag,               \
                MPI_Comm comm, MPI_Info info),                                                     \
               (buf, parts, n, type, peer, tag, comm, info),                                       \
               buf = move_partitions(c, buf, use, parts, n, type))
PARTITIONED(Psend_init, const void *, SENT)
PARTITIONED(Precv_init, void *, RECEIVED)

static void copy_partition(MPI_Request request, int partition, enum use use) {
    // Threads work on the partitions of one request, and each must find it.
    pthread_mutex_lock(&pending_lock);
    struct call *call = pending;
    while (call && call->request != request) call = call->next;
    if (call && call->is_active && call->partition_bytes && call->buffers[0]->use == use) {
        struct buffer *buffer = call->buffers[0];
        size_t first = buffer->front + (size_t)partition * call->partition_bytes;
        size_t last = buffer->bytes - GUARD, end = first + call->partition_bytes;
        if (partition >= 0 && first < last)
            (use == SENT ? upload_range : download_range)(buffer, first, end < last ? end : last);
    }
    pthread_mutex_unlock(&pending_lock);
}

int MPI_Pready(int partition, MPI_Request request) {
    copy_partition(request, partition, SENT);
    return PMPI_Pready(partition, request);
}

int MPI_Pready_range(int low, int high, MPI_Request request) {
    for (int partition = low; partition <= high; partition++)
        copy_partition(request, partition, SENT);
    return PMPI_Pready_range(low, high, request);
}

int MPI_Pready_list(int count, const int partitions[], MPI_Request request) {
    for (int i = 0; i < count; i++) copy_partition(request, partitions[i], SENT);
    return PMPI_Pready_list(count, partitions, request);
}

int MPI_Parrived(MPI_Request request, int partition, int *flag) {
    int error = PMPI_Parrived(request, partition, flag);
    if (error == MPI_SUCCESS && *flag) copy_partition(request, partition, RECEIVED);
    return error;
}

static bool is_on_file(const struct call *call, const void *file) {
    return call->file == *(const MPI_File *)file && call->file != MPI_FILE_NULL;
}

#define SPLIT_END(name, pointer)                                                                   \
    int MPI_File_##name##_end(MPI_File file, pointer buf, MPI_Status *status) {                    \
        struct call *call = take_call(is_on_file, &file);                                          \
        int error = PMPI_File_##name##_end(file, call ? call->buffers[0]->argument : buf, status); \
        if (call) retire(call);                                                                    \
        return error;                                                                              \
    }
SPLIT_END(read_all, void *)
SPLIT_END(read_at_all, void *)
SPLIT_END(read_ordered, void *)
SPLIT_END(write_all, const void *)
SPLIT_END(write_at_all, const void *)
SPLIT_END(write_ordered, const void *)
