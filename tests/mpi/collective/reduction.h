// Checks of the reductions against a plain loop, for a communicator of either kind.
#ifndef REDUCTION_H
#define REDUCTION_H

#include "collective.h"

// An element is one 64-bit word, `offset` words from its address.
static const struct shape {
    int offset, extent;
} shapes[] = {{0, 1}, {2, 3}, {-1, -1}};

static MPI_Datatype shape_types[LENGTH(shapes)];

enum operation { BUILT_IN_SUM, USER_SUM, COMPOSE, OPERATIONS };

static MPI_Op operation_handles[OPERATIONS];

// A word stands for the map x -> high * x + low. Composing is associative and does not commute.
static uint64_t compose(uint64_t left, uint64_t right) {
    uint32_t scale = (uint32_t)(left >> 32) * (uint32_t)(right >> 32);
    return (uint64_t)scale << 32 | ((uint32_t)(left >> 32) * (uint32_t)right + (uint32_t)left);
}

static uint64_t add(uint64_t left, uint64_t right) { return left + right; }

static void apply(uint64_t (*combine)(uint64_t, uint64_t), const uint64_t *in, uint64_t *inout,
                  int count, MPI_Datatype type) {
    int kind = 0;
    while (kind < LENGTH(shapes) && shape_types[kind] != type) kind++;
    CHECK(kind < LENGTH(shapes));
    for (int i = 0; i < count; i++) {
        int place = shapes[kind].offset + i * shapes[kind].extent;
        inout[place] = combine(in[place], inout[place]);
    }
}

static void user_sum(void *in, void *inout, int *count, MPI_Datatype *type) {
    apply(add, in, inout, *count, *type);
}

static void user_compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    apply(compose, in, inout, *count, *type);
}

static void make_operations(void) {
    shape_types[0] = MPI_UINT64_T;
    for (int i = 1; i < LENGTH(shapes); i++) {
        MPI_Datatype shifted;
        MPI_Aint offset = 8 * shapes[i].offset;
        MPI_Type_create_hindexed_block(1, 1, &offset, MPI_UINT64_T, &shifted);
        MPI_Type_create_resized(shifted, 0, 8 * shapes[i].extent, &shape_types[i]);
        MPI_Type_commit(&shape_types[i]);
        MPI_Type_free(&shifted);
    }
    operation_handles[BUILT_IN_SUM] = MPI_SUM;
    MPI_Op_create(user_sum, 1, &operation_handles[USER_SUM]);
    MPI_Op_create(user_compose, 0, &operation_handles[COMPOSE]);
}

static void free_operations(void) {
    for (int i = 1; i < LENGTH(shapes); i++) MPI_Type_free(&shape_types[i]);
    MPI_Op_free(&operation_handles[USER_SUM]);
    MPI_Op_free(&operation_handles[COMPOSE]);
}

struct reduction {
    const struct team *team;
    uint64_t seed;
    int count;
    enum operation operation;
    int shape;
    enum form form;
    int in_place;
};

// Zeroed memory for `count` elements, with a word to spare at each end.
struct vector {
    uint64_t *memory, *address;
    size_t words;
    struct shape shape;
};

static struct vector make_vector(const struct reduction *r, int count) {
    struct vector vector = {.shape = shapes[r->shape]};
    vector.words = (size_t)count * abs(vector.shape.extent) + 2;
    vector.memory = allocate(8 * vector.words);
    vector.address = vector.memory + (vector.shape.extent < 0 ? vector.words - 1 : 1);
    return vector;
}

static uint64_t *element(const struct vector *vector, int i) {
    return vector->address + vector->shape.offset + i * vector->shape.extent;
}

// Scales are odd, so that no operand is forgotten in a product.
static uint64_t operand(const struct reduction *r, int id, int i) {
    return pattern_word(i, r->seed * 2 * SIDE_IDS + id) | UINT64_C(1) << 32;
}

static struct vector make_input(const struct reduction *r, int count) {
    struct vector input = make_vector(r, count);
    for (int i = 0; i < count; i++) *element(&input, i) = operand(r, r->team->id, i);
    return input;
}

// What a call is given.
struct buffers {
    struct vector input, output;
    int in_place, count;
    const void *sendbuf;
    void *recvbuf;
};

static struct buffers prepare(const struct reduction *r, int count, int result_count,
                              int in_place) {
    struct buffers b = {make_input(r, count), make_vector(r, result_count), in_place, count, 0, 0};
    b.sendbuf = in_place ? MPI_IN_PLACE : b.input.address;
    b.recvbuf = in_place ? b.input.address : b.output.address;
    return b;
}

// The result should be `count` elements, from `first` on, of the first `ranks` peers' reduction.
// Nothing else may have changed.
static void check_result(const struct reduction *r, const char *name, struct buffers *b, int ranks,
                         int first, int count) {
    const struct vector *result = b->in_place ? &b->input : &b->output;
    for (int i = 0; i < count; i++) {
        uint64_t expected = operand(r, r->team->first_peer, first + i);
        for (int rank = 1; rank < ranks; rank++)
            expected = (r->operation == COMPOSE ? compose : add)(
                expected, operand(r, r->team->first_peer + rank, first + i));
        CHECK_MSG(*element(result, i) == expected, "%s, case %d: element %d of %d is wrong", name,
                  (int)r->seed, i, count);
        *element(result, i) = b->in_place ? operand(r, r->team->id, i) : 0;
    }
    struct vector original = make_input(r, b->count);
    CHECK_MSG(memcmp(original.memory, b->input.memory, 8 * original.words) == 0,
              "%s, case %d: the input changed", name, (int)r->seed);
    for (size_t i = 0; i < b->output.words; i++)
        CHECK_MSG(b->output.memory[i] == 0, "%s, case %d: stray write", name, (int)r->seed);
    free(original.memory);
    free(b->input.memory);
    free(b->output.memory);
}

#define HOW(r) shape_types[(r)->shape], operation_handles[(r)->operation]

static void check_reduce(const struct reduction *r) {
    struct root root = choose_root(r->team, mix(r->seed, 2));
    struct buffers b = prepare(r, r->count, r->count, r->in_place && root.here);
    RUN(r->form, Reduce, reduce, root.member ? b.sendbuf : NULL, root.here ? b.recvbuf : NULL,
        r->count, HOW(r), root.argument, r->team->comm);
    check_result(r, "reduce", &b, r->team->peers, 0, root.here ? r->count : 0);
}

static void check_allreduce(const struct reduction *r) {
    struct buffers b = prepare(r, r->count, r->count, r->in_place);
    RUN(r->form, Allreduce, allreduce, b.sendbuf, b.recvbuf, r->count, HOW(r), r->team->comm);
    check_result(r, "allreduce", &b, r->team->peers, 0, r->count);
}

static void check_reduce_scatter_block(const struct reduction *r) {
    const struct team *team = r->team;
    // Two groups must both divide the same count.
    int multiple = team->inter ? team->peers : 1;
    int share = r->count / team->size / multiple * multiple;
    struct buffers b = prepare(r, share * team->size, share, r->in_place);
    RUN(r->form, Reduce_scatter_block, reduce_scatter_block, b.sendbuf, b.recvbuf, share, HOW(r),
        team->comm);
    check_result(r, "reduce_scatter_block", &b, team->peers, share * team->rank, share);
}

static void check_reduce_scatter(const struct reduction *r) {
    const struct team *team = r->team;
    int *counts = allocate(team->size * sizeof(int)), left = r->count, first = 0;
    for (int i = 0; i < team->size; i++) {
        uint64_t random = mix(r->seed, 10 + i + team->side);
        int count = random % 4 == 0 ? 0 : (int)(random / 4 % (2 * r->count / team->size + 2));
        left -= counts[i] = i == team->size - 1 || count > left ? left : count;
        if (i < team->rank) first += counts[i];
    }
    struct buffers b = prepare(r, r->count, counts[team->rank], r->in_place);
    RUN(r->form, Reduce_scatter, reduce_scatter, b.sendbuf, b.recvbuf, counts, HOW(r), team->comm);
    check_result(r, "reduce_scatter", &b, team->peers, first, counts[team->rank]);
    free(counts);
}

static void check_scans(const struct reduction *r) {
    int rank = r->team->rank;
    struct buffers b = prepare(r, r->count, r->count, r->in_place);
    RUN(r->form, Scan, scan, b.sendbuf, b.recvbuf, r->count, HOW(r), r->team->comm);
    check_result(r, "scan", &b, rank + 1, 0, r->count);

    b = prepare(r, r->count, r->count, r->in_place);
    RUN(r->form, Exscan, exscan, b.sendbuf, b.recvbuf, r->count, HOW(r), r->team->comm);
    check_result(r, "exscan", &b, rank, 0, rank == 0 ? 0 : r->count);
}

static void check_reductions(const struct team *team, int count) {
    static uint64_t seed;
    for (int in_place = 0; in_place < (team->inter ? 1 : 2); in_place++)
        for (enum operation operation = BUILT_IN_SUM; operation < OPERATIONS; operation++) {
            seed++;
            int shape = operation == BUILT_IN_SUM ? 0 : (int)(mix(seed, 0) % LENGTH(shapes));
            enum form form = (enum form)(mix(seed, 1) % FORMS);
            struct reduction r = {team, seed, count, operation, shape, form, in_place};
            check_reduce(&r);
            check_allreduce(&r);
            check_reduce_scatter_block(&r);
            check_reduce_scatter(&r);
            if (!team->inter) check_scans(&r);
        }
}

#endif
