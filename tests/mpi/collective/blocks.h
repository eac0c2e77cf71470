// Buffers of blocks, in layouts that have one signature but different type maps.
#ifndef BLOCKS_H
#define BLOCKS_H

#include "collective.h"

// Sizes are counted in units of three ints, which every layout can hold.
enum { UNIT_INTS = 3, UNIT_BYTES = 12, MAX_BLOCKS = 64, UNTOUCHED = -1 };

static const struct layout {
    int ints;   // In one element.
    int stride; // From one of them to the next.
    int extent;
} layouts[] = {{1, 1, 1}, {1, 1, 2}, {3, 2, 5}, {3, 1, 3}};

static MPI_Datatype layout_types[LENGTH(layouts)];

static inline void make_layout_types(void) {
    layout_types[0] = MPI_INT;
    for (int i = 1; i < LENGTH(layouts); i++) {
        MPI_Datatype vector;
        MPI_Type_vector(layouts[i].ints, 1, layouts[i].stride, MPI_INT, &vector);
        MPI_Type_create_resized(vector, 0, layouts[i].extent * sizeof(int), &layout_types[i]);
        MPI_Type_commit(&layout_types[i]);
        MPI_Type_free(&vector);
    }
}

static inline void free_layout_types(void) {
    for (int i = 1; i < LENGTH(layouts); i++) MPI_Type_free(&layout_types[i]);
}

// How the blocks of the plain, the v and the w functions may differ from each other.
enum variety { EVEN, VARYING, TYPED };

struct blocks {
    int *memory, *expected; // Both start as UNTOUCHED.
    size_t ints;
    const struct layout *layout[MAX_BLOCKS];
    MPI_Datatype types[MAX_BLOCKS];
    int counts[MAX_BLOCKS], displacements[MAX_BLOCKS], byte_displacements[MAX_BLOCKS];
};

// Unless they are even, blocks lie in reverse order with gaps between them.
static inline struct blocks make_blocks(int number, const int *units, enum variety variety,
                                        uint64_t random) {
    struct blocks blocks = {.types = {MPI_INT}};
    CHECK(number <= MAX_BLOCKS);
    for (int turn = 0; turn < number; turn++) {
        int i = variety == EVEN ? turn : number - 1 - turn;
        int kind = (int)(mix(random, variety == TYPED ? i : 0) % LENGTH(layouts));
        const struct layout *layout = blocks.layout[i] = &layouts[kind];
        if (variety != EVEN) blocks.ints += layout->extent;
        blocks.types[i] = layout_types[kind];
        blocks.counts[i] = units[i] * UNIT_INTS / layout->ints;
        blocks.displacements[i] = (int)(blocks.ints / layout->extent);
        blocks.byte_displacements[i] = (int)(blocks.ints * sizeof(int));
        blocks.ints += (size_t)blocks.counts[i] * layout->extent;
    }
    blocks.ints += 4; // Shows a write past the end.
    size_t bytes = blocks.ints * sizeof(int);
    blocks.memory = memset(allocate(bytes), UNTOUCHED, bytes);
    blocks.expected = memset(allocate(bytes), UNTOUCHED, bytes);
    return blocks;
}

static inline void write_block(const struct blocks *blocks, int *memory, int i, uint64_t message) {
    const struct layout *layout = blocks->layout[i];
    int *element = memory + blocks->byte_displacements[i] / sizeof(int);
    unsigned value = (unsigned)message;
    for (int n = 0; n < blocks->counts[i]; n++, element += layout->extent)
        for (int k = 0; k < layout->ints; k++) element[k * layout->stride] = (int)value++;
}

// Block `i` should hold `message` at the end.
static inline void expect_block(struct blocks *blocks, int i, uint64_t message) {
    write_block(blocks, blocks->expected, i, message);
}

// Block `i` holds `message` now, and should at the end unless something else is expected later.
static inline void fill_block(struct blocks *blocks, int i, uint64_t message) {
    write_block(blocks, blocks->memory, i, message);
    expect_block(blocks, i, message);
}

static inline void check_and_free(struct blocks *blocks, const char *name, uint64_t seed) {
    for (size_t i = 0; i < blocks->ints; i++)
        CHECK_MSG(blocks->memory[i] == blocks->expected[i], "%s, case %d: int %zu is %d, not %d",
                  name, (int)seed, i, blocks->memory[i], blocks->expected[i]);
    free(blocks->memory);
    free(blocks->expected);
}

// The arguments that describe blocks to the plain, the v and the w functions.
#define EVEN_ARGS(blocks) (blocks).counts[0], (blocks).types[0]
#define VARYING_ARGS(blocks) (blocks).counts, (blocks).displacements, (blocks).types[0]
#define TYPED_ARGS(blocks) (blocks).counts, (blocks).byte_displacements, (blocks).types

#endif
