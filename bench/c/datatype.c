// Sending and packing data that is not contiguous. `size` is about the bytes of the data itself.
#include <stddef.h>

#include "kernel.h"

// No shape spans more than so many times its data.
enum { SPREAD = 8 };
enum { NO_SHAPE, COLUMN, BLOCKS, INDEXED, PARTICLES, FACE };

static MPI_Datatype type;
// Ones in the bytes that `type` selects.
static uint64_t *mask;

static void select_bytes(size_t offset, size_t bytes) {
    memset((char *)mask + offset, 0xff, bytes);
}

static void vector(int count, int length, int stride) {
    MPI_Type_vector(count, length, stride, MPI_DOUBLE, &type);
    for (size_t i = 0; i < (size_t)count; i++) select_bytes(8 * i * stride, 8 * length);
}

// Runs of 1 to 3 doubles with gaps of 1 to 5, as in the halo of an unstructured mesh.
static void indexed(int words) {
    int *lengths = page_aligned(words * sizeof(int)), *places = page_aligned(words * sizeof(int));
    int count = 0;
    for (int at = 0, left = words; left > 0; count++) {
        uint32_t random = count * 2654435761u >> 16;
        int length = 1 + random % 3;
        lengths[count] = length < left ? length : left;
        places[count] = at;
        select_bytes(8 * (size_t)at, 8 * lengths[count]);
        left -= length;
        at += length + 1 + random / 3 % 5;
    }
    MPI_Type_indexed(count, lengths, places, MPI_DOUBLE, &type);
    free(lengths);
    free(places);
}

// Some fields of an array of structures.
static void particles(int count) {
    struct particle {
        double position[3], force[3];
        int id, cell;
        char species;
    };
    const int lengths[] = {3, 1, 1}, bytes[] = {3 * sizeof(double), sizeof(int), 1};
    const MPI_Aint places[] = {offsetof(struct particle, position), offsetof(struct particle, id),
                               offsetof(struct particle, species)};
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_INT, MPI_CHAR};
    MPI_Datatype fields, one;
    MPI_Type_create_struct(3, lengths, places, types, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct particle), &one);
    MPI_Type_contiguous(count, one, &type);
    MPI_Type_free(&one);
    MPI_Type_free(&fields);
    for (size_t i = 0; i < (size_t)count; i++)
        for (int field = 0; field < 3; field++)
            select_bytes(i * sizeof(struct particle) + places[field], bytes[field]);
}

// One face of a box of doubles, without its edges.
static void face(int words) {
    int n = 1;
    while ((n + 1) * (n + 1) <= words) n++;
    const int sizes[] = {n, 2, n + 2}, part[] = {n, 1, n}, starts[] = {0, 1, 1};
    MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    for (size_t i = 0; i < (size_t)n; i++) select_bytes(8 * ((2 * i + 1) * (n + 2) + 1), 8 * n);
}

static void open_row(const struct work *work) {
    int words = work->words;
    if (work->variant == NO_SHAPE) return;
    mask = page_aligned((size_t)SPREAD * work->size);
    if (work->variant == COLUMN) vector(words, 1, 3);
    if (work->variant == BLOCKS) vector((words + 4) / 5, 5, 8);
    if (work->variant == INDEXED) indexed(words);
    if (work->variant == PARTICLES) particles((words + 3) / 4);
    if (work->variant == FACE) face(words);
    MPI_Type_commit(&type);
}

static void close_row(const struct work *work) {
    if (work->variant == NO_SHAPE) return;
    MPI_Type_free(&type);
    free(mask);
}

// The gaps must have stayed empty.
static void verify_selected(const struct work *work, uint64_t first) {
    uint64_t wrong = 0;
    for (size_t i = 0; i < SPREAD * work->words; i++)
        wrong |= work->in[i] ^ ((first + i) & mask[i]);
    require(!wrong, "wrong data");
}

static double exchanged(const struct work *work, int repeats) {
    fill(work->out, SPREAD * work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Sendrecv(work->out, 1, type, peer, 0, work->in, 1, type, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
    double seconds = each(start, repeats);
    verify_selected(work, repeats + peer);
    return seconds;
}

// Packs and unpacks.
static double packed(const struct work *work, int repeats) {
    int bytes;
    MPI_Pack_size(1, type, WORLD, &bytes);
    void *buffer = page_aligned(bytes);
    fill(work->out, SPREAD * work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        int written = 0, read = 0;
        MPI_Pack(work->out, 1, type, buffer, bytes, &written, WORLD);
        MPI_Unpack(buffer, written, &read, work->in, 1, type, WORLD);
    }
    double seconds = each(start, repeats);
    verify_selected(work, repeats);
    free(buffer);
    return seconds;
}

// Packs and unpacks `size` doubles, with a call for each. The time is for one double.
static double pack_each(const struct work *work, int repeats) {
    int bytes = 8 * work->size;
    void *buffer = page_aligned(bytes);
    fill(work->out, work->size, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        int written = 0, read = 0;
        for (int j = 0; j < work->size; j++)
            MPI_Pack(work->out + j, 1, MPI_DOUBLE, buffer, bytes, &written, WORLD);
        for (int j = 0; j < work->size; j++)
            MPI_Unpack(buffer, written, &read, work->in + j, 1, MPI_DOUBLE, WORLD);
    }
    double seconds = each(start, (double)work->size * repeats);
    verify(work->in, work->size, repeats);
    free(buffer);
    return seconds;
}

static double pack_external(const struct work *work, int repeats) {
    void *buffer = page_aligned(work->size);
    fill(work->out, work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        MPI_Aint written = 0, read = 0;
        MPI_Pack_external("external32", work->out, work->words, MPI_INT64_T, buffer, work->size,
                          &written);
        MPI_Unpack_external("external32", buffer, written, &read, work->in, work->words,
                            MPI_INT64_T);
    }
    double seconds = each(start, repeats);
    verify(work->in, work->words, repeats);
    free(buffer);
    return seconds;
}

// Exchanges `size` doubles, each second one of an array.
static double strided(const struct work *work, int repeats) {
    MPI_Datatype alternate;
    MPI_Type_vector(work->size, 1, 2, MPI_DOUBLE, &alternate);
    MPI_Type_commit(&alternate);
    fill(work->out, 2 * (size_t)work->size, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Sendrecv(work->out, 1, alternate, peer, 0, work->in, 1, alternate, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
    double seconds = each(start, repeats);
    for (int i = 0; i < 2 * work->size; i += 2) verify(work->in + i, 1, repeats + peer + i);
    MPI_Type_free(&alternate);
    return seconds;
}

static void add_kernels(void) {
    static const char *const SHAPES[] = {NULL, "column", "blocks", "indexed", "particles", "face"};
    for (int shape = COLUMN; shape <= FACE; shape++) {
        ADD(named("send_%s", SHAPES[shape]), exchanged, "sml", shape, .room = SPREAD);
        ADD(named("pack_%s", SHAPES[shape]), packed, "sl", shape, .room = SPREAD);
    }
    ADD("pack_each", pack_each, "n", .room = 8);
    ADD("pack_external", pack_external, "m");
    ADD("strided", strided, "n", .room = 16);
}

const struct family DATATYPE = {"datatype", add_kernels, open_row, close_row, .takes_pairs = true};
