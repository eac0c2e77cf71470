// Datatypes of every shape pack, unpack and travel in device memory as they do on the host, and no
// gap is written.
// @ranks 2
// @on gpu gpu-tcp
#include "gpu.h"

enum { ROOM = 24 * MIB, MARGIN = 256 };

static char *device, *device_packed;

// The same on both ranks.
static int below(int limit) {
    static size_t drawn;
    return (pattern_word(drawn++, 1) >> 20) % limit;
}

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

// Ascending places for blocks of up to three, and then the first and the last change over.
static void draw_blocks(int count, int lengths[], int places[]) {
    for (int i = 0; i < count; i++) {
        lengths[i] = 1 + below(3);
        places[i] = 4 * i + below(2) - 8;
    }
    int first = places[0];
    places[0] = places[count - 1];
    places[count - 1] = first;
}

// No two of its elements overlap.
static MPI_Datatype random_type(MPI_Datatype leaf, int depth) {
    MPI_Datatype made, old;
    if (depth == 0) return MPI_Type_dup(leaf, &made), made;
    int count = 2 + below(3), length = 1 + below(2), lengths[4], places[4] = {0};
    old = random_type(leaf, depth - 1);
    draw_blocks(count, lengths, places);
    switch (below(5)) {
    case 0:
        MPI_Type_vector(count, length, below(2) ? length + 1 : -length - 1, old, &made);
        break;
    case 1:
        MPI_Type_indexed(count, lengths, places, old, &made);
        break;
    case 2:
        MPI_Type_create_indexed_block(count, length, places, old, &made);
        break;
    case 3:
        MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, length}, (int[]){1, 1}, MPI_ORDER_C,
                                 old, &made);
        break;
    default: {
        MPI_Aint lower, extent;
        MPI_Datatype both;
        MPI_Type_get_extent(old, &lower, &extent);
        MPI_Aint after = lower + extent + extent_of(leaf);
        MPI_Type_create_struct(2, (int[]){length, 1}, (MPI_Aint[]){after, 0},
                               (MPI_Datatype[]){leaf, old}, &both);
        MPI_Type_create_resized(both, lower, extent + 3 * extent_of(leaf), &made);
        MPI_Type_free(&both);
    }
    }
    MPI_Type_free(&old);
    return made;
}

#define CHECK_SAME(memory, expected, bytes)                                                        \
    do {                                                                                           \
        char *read = gpu_read(memory, bytes);                                                      \
        CHECK_MSG(memcmp(read, expected, bytes) == 0, "%s: %s differs", name, #memory);            \
        free(read);                                                                                \
    } while (0)

// Frees the type. The origin is `skew` bytes past an aligned address.
static void compare(const char *name, MPI_Datatype type, int count, int skew) {
    MPI_Datatype all;
    MPI_Aint lower, span;
    int size, position;
    MPI_Type_commit(&type);
    MPI_Type_contiguous(count, type, &all);
    MPI_Type_get_true_extent(all, &lower, &span);
    MPI_Type_size(all, &size);
    MPI_Type_free(&all);
    size_t room = span + 2 * MARGIN, packed_room = size + MARGIN;
    MPI_Aint origin = MARGIN - (lower & -16) + skew;
    CHECK_MSG(room <= ROOM, "%s spans %zu bytes", name, room);
    char *host = allocate(room), *packed = allocate(packed_room);

    fill_pattern(host, room, 1);
    gpu_copy(device, host, room);
    gpu_copy(device_packed, packed, packed_room);
    MPI_Pack(host + origin, count, type, packed, size, &(int){0}, MPI_COMM_SELF);
    position = 0;
    MPI_Pack(device + origin, count, type, device_packed, size, &position, MPI_COMM_SELF);
    CHECK_EQ(position, size);
    CHECK_SAME(device_packed, packed, packed_room);

    fill_pattern(packed, size, 2);
    gpu_copy(device_packed, packed, size);
    MPI_Unpack(packed, size, &(int){0}, host + origin, count, type, MPI_COMM_SELF);
    MPI_Unpack(device_packed, size, &(int){0}, device + origin, count, type, MPI_COMM_SELF);
    CHECK_SAME(device, host, room);

    // A message goes in pieces that cut elements.
    char *arrived = allocate(size);
    int peer = 1 - world_rank;
    MPI_Sendrecv(device + origin, count, type, peer, 0, arrived, size, MPI_PACKED, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_MSG(memcmp(arrived, packed, size) == 0, "%s: the message differs", name);
    fill_pattern(packed, size, 3);
    gpu_copy(device_packed, packed, size);
    MPI_Unpack(packed, size, &(int){0}, host + origin, count, type, MPI_COMM_SELF);
    MPI_Sendrecv(device_packed, size, MPI_PACKED, peer, 0, device + origin, count, type, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_SAME(device, host, room);
    free(host);
    free(packed);
    free(arrived);
    MPI_Type_free(&type);
}

static void random_types(void) {
    MPI_Datatype leaves[] = {MPI_CHAR,      MPI_SHORT,     MPI_INT,
                             MPI_DOUBLE,    MPI_SHORT_INT, MPI_C_DOUBLE_COMPLEX,
                             MPI_DOUBLE_INT};
    for (int i = 0; i < 105; i++) {
        char name[32];
        snprintf(name, sizeof name, "random type %d", i);
        MPI_Datatype type = random_type(leaves[i % LENGTH(leaves)], 1 + i % 3);
        int count = below(4) ? 1 + 30000 / extent_of(type) : 1;
        compare(name, type, count, below(4) ? 0 : 1 << below(4));
    }
}

static void large_types(void) {
    enum { BLOCKS = 30000 };
    static int lengths[BLOCKS], places[BLOCKS];
    MPI_Datatype type, old;
    MPI_Type_vector(700001, 3, -4, MPI_INT, &type);
    compare("a backward vector", type, 1, 0);
    MPI_Type_create_subarray(6, (int[]){4, 5, 6, 7, 8, 9}, (int[]){3, 3, 4, 5, 6, 7},
                             (int[]){1, 2, 0, 1, 2, 1}, MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
    compare("six dimensions", type, 3, 0);
    draw_blocks(BLOCKS, lengths, places);
    MPI_Type_indexed(BLOCKS, lengths, places, MPI_DOUBLE, &type);
    compare("a long list", type, 2, 0);
    MPI_Type_vector(3, 1, 2, MPI_FLOAT, &old);
    MPI_Type_create_resized(old, 0, -32, &type);
    MPI_Type_free(&old);
    compare("a negative extent", type, 5000, 0);
}

// Each level holds the one below twice, so written out in full it would have 65,536 parts.
static void a_table_is_uploaded_once_and_stays_small(void) {
    MPI_Datatype type, old;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    for (int level = 0; level < 16; level++) {
        old = type;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){extent_of(old) + 4, 0},
                               (MPI_Datatype[]){old, old}, &type);
        MPI_Type_free(&old);
    }
    MPI_Type_commit(&type);
    for (int round = 0; round < 2; round++) {
        long bytes = gpu_count("bytes to device"), launches = gpu_count("cuLaunchKernel");
        MPI_Pack(device, 1, type, device_packed, ROOM, &(int){0}, MPI_COMM_SELF);
        CHECK(gpu_count("bytes to device") - bytes <= (round ? 0 : 4096));
        CHECK_EQ(gpu_count("cuLaunchKernel") - launches, on_stand_in());
    }
    compare("shared parts", type, 1, 0);
}

// Only the two ends are ever touched.
static void offsets_have_64_bits(void) {
    const MPI_Aint stride = 4096 * MIB + 64 * KIB, block = 32 * KIB;
    char *wide = gpu_allocate(GPU_PLAIN, stride + block), *packed = allocate(2 * block);
    MPI_Datatype type;
    MPI_Type_create_hvector(2, block, stride, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    fill_pattern(packed, 2 * block, 4);
    gpu_copy(wide, packed, block);
    gpu_copy(wide + stride, packed + block, block);
    MPI_Pack(wide, 1, type, device_packed, ROOM, &(int){0}, MPI_COMM_SELF);
    GPU_CHECK_PATTERN(device_packed, 2 * block, 4);
    MPI_Type_free(&type);
    gpu_free(GPU_PLAIN, wide, stride + block);
    free(packed);
}

int main(void) {
    gpu_start();
    device = gpu_allocate(GPU_PLAIN, ROOM);
    device_packed = gpu_allocate(GPU_PLAIN, ROOM);
    random_types();
    large_types();
    a_table_is_uploaded_once_and_stays_small();
    if (world_rank == 0) offsets_have_64_bits();
    return gpu_finish();
}
