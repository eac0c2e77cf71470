// MPICH's streams, their communicators and their queues, on host memory.
#include "../../mpi/check.h"
#include <pthread.h>
#include <unistd.h>

static int next, previous;

static MPIX_Stream stream_of(MPI_Comm comm, int index) {
    MPIX_Stream stream;
    MPIX_Comm_get_stream(comm, index, &stream);
    return stream;
}

static void communicators_keep_their_streams(void) {
    MPIX_Stream stream, stale;
    MPI_Comm comm, copy, part;
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    CHECK(stream != MPIX_STREAM_NULL);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_split(comm, 0, 0, &part);
    CHECK(stream_of(comm, 0) == stream && stream_of(copy, 0) == stream);
    CHECK(stream_of(comm, 1) == MPIX_STREAM_NULL && stream_of(part, 0) == MPIX_STREAM_NULL);
    MPI_Comm_free(&part);
    MPIX_Stream_comm_create(comm, MPIX_STREAM_NULL, &part);
    CHECK(stream_of(part, 0) == MPIX_STREAM_NULL);
    MPI_Comm_free(&part);
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPIX_Stream_free(&stream), MPI_ERR_OTHER);
    MPI_Comm_free(&copy);
    stale = stream;
    CHECK_EQ(MPIX_Stream_free(&stream), MPI_SUCCESS);
    CHECK(stream == MPIX_STREAM_NULL);
    CHECK_ERROR(MPIX_Stream_progress(stale), MPI_ERR_ARG);
    CHECK_ERROR(MPIX_Stream_free(&stream), MPI_ERR_ARG);
}

static void an_unusable_gpu_stream_is_refused(void) {
    MPI_Info info;
    MPIX_Stream stream;
    char text[MPI_MAX_ERROR_STRING];
    int length = sizeof text, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", "\x01\xab", 2);
    MPI_Info_get_string(info, "value", &length, text, &found);
    CHECK_STR(text, "01AB");
    CHECK_ERROR(MPIX_Info_set_hex(info, "value", text, -1), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    MPIX_Info_set_hex(info, "value", &(void *){NULL}, sizeof(void *));
    CHECK_ERROR(MPIX_Stream_create(info, &stream), MPI_ERR_OTHER);
    MPI_Info_set(info, "type", "hipStream_t");
    int code = MPIX_Stream_create(info, &stream);
    CHECK_ERROR(code, MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_Error_string(code, text, &length);
    CHECK_MSG(strstr(text, "hipStream_t"), "the message is: %s", text);
    MPI_Info_free(&info);
}

static void enqueued_calls_run_in_order(void) {
    MPIX_Stream stream;
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    char *out = allocate(MIB), *in = allocate(MIB);
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
    fill_pattern(out, MIB, world_rank);
    MPIX_Irecv_enqueue(in, MIB, MPI_BYTE, previous, MPI_ANY_TAG, comm, &requests[0]);
    MPIX_Isend_enqueue_c(out, MIB, MPI_BYTE, next, 7, comm, &requests[1]);
    MPIX_Waitall_enqueue(2, requests, statuses);
    CHECK(requests[0] == MPI_REQUEST_NULL && statuses[0].MPI_TAG == 7);
    CHECK_PATTERN(in, MIB, previous);

    // What has just arrived goes back.
    memset(out, 0, MIB);
    MPIX_Irecv_enqueue_c(out, MIB, MPI_BYTE, next, 8, comm, &requests[0]);
    MPIX_Send_enqueue(in, MIB, MPI_BYTE, previous, 8, comm);
    MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE);
    CHECK_PATTERN(out, MIB, world_rank);

    int value;
    MPIX_Isend_enqueue(&world_rank, 1, MPI_INT, next, 9, comm, &requests[0]);
    MPIX_Recv_enqueue(&value, 1, MPI_INT, MPI_ANY_SOURCE, 9, comm, &statuses[0]);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE);
    CHECK_EQ(statuses[0].MPI_SOURCE, previous);
    CHECK_EQ(value, world_size * (world_size - 1) / 2);
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&stream);
    free(out);
    free(in);
}

enum { STREAMS = 3 };
static MPI_Comm multiplex;

// Tags are equal, and each thread receives in the order opposite to that of the sends.
static void *serve_stream(void *argument) {
    int own = (int)(intptr_t)argument;
    for (int round = 0; round < 50; round++) {
        int sent[STREAMS], got;
        MPI_Request sends[STREAMS];
        MPI_Status status;
        for (int to = 0; to < STREAMS; to++) {
            sent[to] = 100 * round + 10 * own + to;
            MPIX_Stream_isend(&sent[to], 1, MPI_INT, next, 0, multiplex, own, to, &sends[to]);
        }
        for (int from = STREAMS - 1; from >= 0; from--) {
            MPIX_Stream_recv_c(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, multiplex, from, own,
                               &status);
            CHECK_EQ(got, 100 * round + 10 * from + own);
            CHECK_EQ(status.MPI_SOURCE, previous);
        }
        MPI_Waitall(STREAMS, sends, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static int errors_handled;
static void count_error(MPI_Comm *comm, int *code, ...) { errors_handled += *comm == multiplex; }

static void streams_match_apart(void) {
    MPIX_Stream streams[STREAMS] = {MPIX_STREAM_NULL};
    pthread_t threads[STREAMS];
    for (int i = 1; i < STREAMS; i++) MPIX_Stream_create(MPI_INFO_NULL, &streams[i]);
    MPIX_Stream_comm_create_multiplex(MPI_COMM_WORLD, STREAMS, streams, &multiplex);
    for (int i = 0; i < STREAMS; i++) {
        CHECK(stream_of(multiplex, i) == streams[i]);
        CHECK_EQ(pthread_create(&threads[i], NULL, serve_stream, (void *)(intptr_t)i), 0);
    }
    for (int i = 0; i < STREAMS; i++) pthread_join(threads[i], NULL);

    // A duplicate's streams match apart too, and an error goes to the right handler.
    MPI_Comm copy;
    MPI_Errhandler handler;
    MPI_Request requests[2];
    int two[2] = {1, 2}, from_copy = 0, too_short;
    MPI_Comm_dup(multiplex, &copy);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(multiplex, handler);
    MPIX_Stream_irecv(&from_copy, 1, MPI_INT, previous, 0, copy, 1, 2, &requests[0]);
    MPIX_Stream_irecv(&too_short, 1, MPI_INT, previous, 0, multiplex, 1, 2, &requests[1]);
    MPIX_Stream_send(two, 2, MPI_INT, next, 0, multiplex, 1, 2);
    MPIX_Stream_send_c(&two[1], 1, MPI_INT, next, 0, copy, 1, 2);
    CHECK_EQ(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(from_copy == 2 && errors_handled == 1);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&multiplex);

    // Rank 0 passes no stream, and so has only the null one.
    MPIX_Stream_comm_create_multiplex(MPI_COMM_WORLD, world_rank ? STREAMS : 0, streams, &copy);
    CHECK_ERROR(MPIX_Stream_send(two, 1, MPI_INT, 0, 0, copy, 0, 1), MPI_ERR_ARG);
    CHECK_ERROR(MPIX_Stream_send(two, 1, MPI_INT, 1, 0, copy, -1, 0), MPI_ERR_ARG);
    CHECK_ERROR(MPIX_Stream_send(two, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, 0, 0), MPI_ERR_COMM);
    CHECK_EQ(MPIX_Stream_send(two, 1, MPI_INT, MPI_PROC_NULL, 0, copy, 0, 2), MPI_SUCCESS);
    MPI_Comm_free(&copy);
    for (int i = 1; i < STREAMS; i++) CHECK_EQ(MPIX_Stream_free(&streams[i]), MPI_SUCCESS);
}

// MPIX_Request_is_complete makes no progress, and a nonblocking collective needs some.
static void progress_completes_a_collective(void) {
    MPIX_Stream stream;
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    for (int has_thread = 0; has_thread < 2; has_thread++) {
        MPI_Request request;
        int count = 1;
        if (has_thread) MPIX_Start_progress_thread(stream);
        MPI_Iallreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        while (!MPIX_Request_is_complete(request))
            has_thread ? usleep(1000) : MPIX_Stream_progress(stream);
        CHECK_EQ(count, world_size);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(MPIX_Stop_progress_thread(stream), MPI_SUCCESS);
    CHECK_EQ(MPIX_Stream_free(&stream), MPI_SUCCESS);
    // MPI_Finalize has to stop this one.
    CHECK_EQ(MPIX_Start_progress_thread(MPIX_STREAM_NULL), MPI_SUCCESS);
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    return_errors();
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    communicators_keep_their_streams();
    an_unusable_gpu_stream_is_refused();
    enqueued_calls_run_in_order();
    streams_match_apart();
    progress_completes_a_collective();
    return test_finish();
}
