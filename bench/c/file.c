// Independent, collective and shared-pointer I/O, on a file in the current folder. Each call moves
// one record of `size` bytes, and the ranks' records alternate. Nothing waits for the disk.
#include "kernel.h"

enum direction { WRITE, READ };
enum call { AT, POINTER, NONBLOCKING_AT, AT_ALL, NONBLOCKING_AT_ALL, SPLIT, SHARED, ORDERED };

static MPI_File file;

static void open_row(const struct work *work) {
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    (void)work;
    int opened = MPI_File_open(WORLD, "bench.data", mode, MPI_INFO_NULL, &file);
    require(opened == MPI_SUCCESS, "cannot create bench.data in the current folder");
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
}

static void close_row(const struct work *work) {
    (void)work;
    MPI_File_close(&file);
}

#define EITHER(write, read, ...)                                                                   \
    (direction == WRITE ? MPI_File_##write(file, __VA_ARGS__) : MPI_File_##read(file, __VA_ARGS__))

static void move_record(const struct work *work, enum call call, enum direction direction, int i) {
    MPI_Offset at = ((MPI_Offset)i * ranks + rank) * work->size;
    void *data = direction == WRITE ? work->out : work->in;
    int n = work->size;
    MPI_Status *none = MPI_STATUS_IGNORE;
    MPI_Request request;
    switch (call) {
    case AT:
        EITHER(write_at, read_at, at, data, n, MPI_BYTE, none);
        break;
    case POINTER:
        MPI_File_seek(file, at, MPI_SEEK_SET);
        EITHER(write, read, data, n, MPI_BYTE, none);
        break;
    case NONBLOCKING_AT:
        EITHER(iwrite_at, iread_at, at, data, n, MPI_BYTE, &request);
        MPI_Wait(&request, none);
        break;
    case AT_ALL:
        EITHER(write_at_all, read_at_all, at, data, n, MPI_BYTE, none);
        break;
    case NONBLOCKING_AT_ALL:
        EITHER(iwrite_at_all, iread_at_all, at, data, n, MPI_BYTE, &request);
        MPI_Wait(&request, none);
        break;
    case SPLIT:
        EITHER(write_at_all_begin, read_at_all_begin, at, data, n, MPI_BYTE);
        EITHER(write_at_all_end, read_at_all_end, data, none);
        break;
    case SHARED:
        EITHER(write_shared, read_shared, data, n, MPI_BYTE, none);
        break;
    case ORDERED:
        EITHER(write_ordered, read_ordered, data, n, MPI_BYTE, none);
        break;
    }
}

static double records(const struct work *work, int repeats) {
    enum call call = work->variant;
    enum direction direction = work->form;
    // At the shared pointer, any rank may get any record.
    int first = repeats + (call == SHARED ? 0 : rank);
    fill(work->out, work->words, first);
    for (int i = 0; i < repeats && direction == READ; i++) move_record(work, AT, WRITE, i);
    if (call >= SHARED) MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    double start = started();
    for (int i = 0; i < repeats; i++) move_record(work, call, direction, i);
    double seconds = each(start, repeats);
    MPI_Barrier(WORLD);
    if (direction == READ) verify(work->in, work->words, first);
    for (int i = 0; i < repeats && direction == WRITE; i++) {
        work->in[0] = 0;
        move_record(work, AT, READ, i);
        verify(work->in, work->words, first);
    }
    return seconds;
}

// Each rank writes `size` bytes and reads them back, through a view in which the ranks' pieces
// alternate.
static double interleaved(const struct work *work, int repeats) {
    enum { PIECE = 64 };
    MPI_Datatype piece, spaced;
    MPI_Type_contiguous(PIECE, MPI_BYTE, &piece);
    MPI_Type_create_resized(piece, 0, (MPI_Aint)ranks * PIECE, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * PIECE, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        if (work->variant == AT_ALL) {
            MPI_File_write_at_all(file, 0, work->out, work->size, MPI_BYTE, MPI_STATUS_IGNORE);
            MPI_File_read_at_all(file, 0, work->in, work->size, MPI_BYTE, MPI_STATUS_IGNORE);
        } else {
            MPI_File_write_at(file, 0, work->out, work->size, MPI_BYTE, MPI_STATUS_IGNORE);
            MPI_File_read_at(file, 0, work->in, work->size, MPI_BYTE, MPI_STATUS_IGNORE);
        }
    }
    double seconds = each(start, repeats);
    verify(work->in, work->words, repeats + rank);
    MPI_Type_free(&spaced);
    MPI_Type_free(&piece);
    return seconds;
}

static void add_kernels(void) {
    static const struct {
        const char *prefix, *suffix, *sizes;
    } CALLS[] = {
        {"", "_at", "sl"},      {"", "", "m"},          {"i", "_at", "m"},
        {"", "_at_all", "sml"}, {"i", "_at_all", "m"},  {"", "_at_all_begin", "m"},
        {"", "_shared", "sm"},  {"", "_ordered", "sm"},
    };
    for (int call = AT; call <= ORDERED; call++) {
        for (int direction = WRITE; direction <= READ; direction++) {
            const char *verb = direction == WRITE ? "write" : "read";
            ADD(named("%s%s%s", CALLS[call].prefix, verb, CALLS[call].suffix), records,
                CALLS[call].sizes, call, direction,
                .floor = direction == WRITE ? "pwrite" : "pread");
        }
    }
    ADD("interleaved", interleaved, "m", AT);
    ADD("interleaved_all", interleaved, "mx", AT_ALL);
}

const struct family FILE_IO = {"file", add_kernels, open_row, close_row, .takes_pairs = false};
