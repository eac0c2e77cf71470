// Users' operations, and the predefined ones other than a sum of doubles.
#include "kernel.h"

enum operation { USER, ORDERED, INT_MAX_OF, FLOAT_SUM, BYTE_XOR, MAXLOC };
enum { ALLREDUCE, REDUCE, SCAN };

union word {
    uint64_t whole;
    int32_t integers[2];
    uint32_t halves[2];
    float floats[2];
};

// The composition of two maps x -> ax + b, which does not commute.
static union word compose(union word left, union word right) {
    return (union word){.halves = {left.halves[0] * right.halves[0],
                                   left.halves[0] * right.halves[1] + left.halves[1]}};
}

static void user_add(void *in, void *inout, int *count, MPI_Datatype *type) {
    const uint64_t *left = in;
    uint64_t *right = inout;
    (void)type;
    for (int i = 0, n = *count; i < n; i++) right[i] += left[i];
}

static void user_compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    const union word *left = in;
    union word *right = inout;
    (void)type;
    for (int i = 0, n = *count; i < n; i++) right[i] = compose(left[i], right[i]);
}

// What the MPI should get.
static union word combine(enum operation operation, union word left, union word right) {
    if (operation == USER) return (union word){left.whole + right.whole};
    if (operation == ORDERED) return compose(left, right);
    if (operation == BYTE_XOR) return (union word){left.whole ^ right.whole};
    if (operation == MAXLOC) return left.integers[0] >= right.integers[0] ? left : right;
    for (int i = 0; i < 2; i++) {
        if (operation == FLOAT_SUM) left.floats[i] += right.floats[i];
        else if (right.integers[i] > left.integers[i]) left.integers[i] = right.integers[i];
    }
    return left;
}

// Small enough for sums of floats to be exact.
static union word operand(enum operation operation, int from, size_t i, int first) {
    int value = (i * 37 + from * 101 + first) % 251;
    if (operation == FLOAT_SUM) return (union word){.floats = {value, from}};
    return (union word){.integers = {2 * value + 1, from}};
}

static double reduced(const struct work *work, int repeats) {
    enum operation operation = work->variant;
    const MPI_Datatype types[] = {MPI_UINT64_T, MPI_UINT64_T, MPI_INT,
                                  MPI_FLOAT,    MPI_BYTE,     MPI_2INT};
    const MPI_Op ops[] = {MPI_OP_NULL, MPI_OP_NULL, MPI_MAX, MPI_SUM, MPI_BXOR, MPI_MAXLOC};
    const int per_word[] = {1, 1, 2, 2, 8, 1};
    MPI_Datatype type = types[operation];
    MPI_Op op = ops[operation];
    int count = per_word[operation] * work->words;
    if (operation <= ORDERED)
        MPI_Op_create(operation == USER ? user_add : user_compose, operation == USER, &op);
    for (size_t i = 0; i < work->words; i++)
        work->out[i] = operand(operation, rank, i, repeats).whole;
    double start = started();
    for (int i = 0; i < repeats; i++) {
        if (work->form == ALLREDUCE) MPI_Allreduce(work->out, work->in, count, type, op, WORLD);
        else if (work->form == SCAN) MPI_Scan(work->out, work->in, count, type, op, WORLD);
        else MPI_Reduce(work->out, work->in, count, type, op, i % ranks, WORLD);
    }
    double seconds = each(start, repeats);
    int terms = work->form == SCAN ? rank + 1 : ranks;
    for (size_t i = 0; i < work->words && (work->form != REDUCE || rank < repeats); i++) {
        union word expected = operand(operation, 0, i, repeats);
        for (int from = 1; from < terms; from++)
            expected = combine(operation, expected, operand(operation, from, i, repeats));
        require(work->in[i] == expected.whole, "wrong result");
    }
    if (operation <= ORDERED) MPI_Op_free(&op);
    return seconds;
}

static double reduce_local(const struct work *work, int repeats) {
    fill(work->out, work->words, 0);
    memset(work->in, 0, work->size);
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Reduce_local(work->out, work->in, work->words, MPI_INT64_T, MPI_SUM);
    double seconds = each(start, repeats);
    for (size_t i = 0; i < work->words; i++) require(work->in[i] == i * repeats, "wrong sum");
    return seconds;
}

static void add_kernels(void) {
    ADD("allreduce_user", reduced, "sml", USER, ALLREDUCE);
    ADD("allreduce_ordered", reduced, "sl", ORDERED, ALLREDUCE);
    ADD("reduce_user", reduced, "sl", USER, REDUCE);
    ADD("scan_ordered", reduced, "sl", ORDERED, SCAN);
    ADD("allreduce_int_max", reduced, "sl", INT_MAX_OF, ALLREDUCE);
    ADD("allreduce_float_sum", reduced, "sl", FLOAT_SUM, ALLREDUCE);
    ADD("allreduce_byte_xor", reduced, "sl", BYTE_XOR, ALLREDUCE);
    ADD("allreduce_maxloc", reduced, "sl", MAXLOC, ALLREDUCE);
    ADD("reduce_local", reduce_local, "sl", .floor = "copy");
}

const struct family REDUCTION = {"reduction", add_kernels, .takes_pairs = false};
