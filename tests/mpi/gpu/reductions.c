// Each built-in operation on each type gives the same bits in device memory as on the host, also
// when the driver refuses the kernels or they give wrong results.
// @ranks 1
// @on gpu
// @abi standard
// @args working
// @args TEST_CUDA_REFUSE
// @args TEST_CUDA_WRONG
#include "gpu.h"

#define NAMED(handle) handle, #handle

static const struct operation {
    MPI_Op op;
    const char *name;
} operations[] = {{NAMED(MPI_SUM)},  {NAMED(MPI_PROD)}, {NAMED(MPI_MIN)},    {NAMED(MPI_MAX)},
                  {NAMED(MPI_BAND)}, {NAMED(MPI_BOR)},  {NAMED(MPI_BXOR)},   {NAMED(MPI_LAND)},
                  {NAMED(MPI_LOR)},  {NAMED(MPI_LXOR)}, {NAMED(MPI_MINLOC)}, {NAMED(MPI_MAXLOC)}};

// Elements are filled with numbers of `bytes` bytes, of which `fraction` bits are a real's
// fraction.
// clang-format off
static const struct type {
    MPI_Datatype type;
    const char *name;
    int bytes, fraction;
} types[] = {
    {NAMED(MPI_INT8_T), 1, 0}, {NAMED(MPI_INT16_T), 2, 0}, {NAMED(MPI_INT32_T), 4, 0},
    {NAMED(MPI_INT64_T), 8, 0}, {NAMED(MPI_UINT8_T), 1, 0}, {NAMED(MPI_UINT16_T), 2, 0},
    {NAMED(MPI_UINT32_T), 4, 0}, {NAMED(MPI_UINT64_T), 8, 0}, {NAMED(MPI_BYTE), 1, 0},
    {NAMED(MPI_REAL2), 2, 10}, {NAMED(MPI_FLOAT), 4, 23}, {NAMED(MPI_DOUBLE), 8, 52},
    {NAMED(MPI_COMPLEX4), 2, 10}, {NAMED(MPI_C_FLOAT_COMPLEX), 4, 23},
    {NAMED(MPI_C_DOUBLE_COMPLEX), 8, 52}, {NAMED(MPI_C_BOOL), 1, 0}, {NAMED(MPI_LOGICAL2), 2, 0},
    {NAMED(MPI_LOGICAL), 4, 0}, {NAMED(MPI_LOGICAL8), 8, 0}, {NAMED(MPI_FLOAT_INT), 4, 23},
    {NAMED(MPI_DOUBLE_INT), 8, 52}, {NAMED(MPI_LONG_INT), 8, 0}, {NAMED(MPI_2INT), 4, 0},
    {NAMED(MPI_SHORT_INT), 2, 0}, {NAMED(MPI_2REAL), 4, 23}, {NAMED(MPI_2DOUBLE_PRECISION), 8, 52},
}, too_wide[] = {
    {NAMED(MPI_INTEGER16), 8, 0}, {NAMED(MPI_REAL16), 8, 0}, {NAMED(MPI_COMPLEX32), 8, 0},
    {NAMED(MPI_LOGICAL16), 8, 0},
};
// clang-format on

enum { ROOM = 40 * KIB + 64, LARGE = 40 * MIB };

static char *device_in, *device_inout;
static int has_kernels;

static uint64_t sign_of(const struct type *type) { return UINT64_C(1) << (8 * type->bytes - 1); }

static uint64_t infinity_of(const struct type *type) {
    return sign_of(type) - (UINT64_C(1) << type->fraction);
}

// A quarter each: zeros, the ends of the range with infinities and NaNs, any bits, and reals
// near 1.
static void fill(char *to, size_t bytes, const struct type *type, uint64_t seed) {
    uint64_t top = infinity_of(type), half = (top >> 1 & top) - (UINT64_C(1) << type->fraction);
    for (size_t at = 0; at + type->bytes <= bytes; at += type->bytes) {
        uint64_t choice = pattern_word(at, seed) >> 20, noise = pattern_word(at, seed + 10);
        uint64_t kinds[] = {choice >> 8 & 1, top - 1 + noise % 3, noise,
                            half + noise % (UINT64_C(4) << type->fraction)};
        uint64_t bits = kinds[choice % 4] ^ (choice & 4 ? sign_of(type) : 0);
        memcpy(to + at, &bits, type->bytes);
    }
}

static int is_nan(const char *number, const struct type *type) {
    uint64_t bits = 0;
    memcpy(&bits, number, type->bytes);
    return type->fraction && (bits & ~sign_of(type)) > infinity_of(type);
}

// The operands start so many bytes into their buffers. Returns the number of kernels launched, or
// -1 if the operation is not defined on the type.
static long compare(const struct operation *operation, const struct type *type, size_t room,
                    size_t in_offset, size_t offset) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type->type, &lower, &extent);
    int count = (room - 64) / extent - 1;
    if (MPI_Reduce_local(&lower, &extent, 0, type->type, operation->op) != MPI_SUCCESS) return -1;
    char *in = allocate(room), *expected = allocate(room);
    fill(in + in_offset, room - in_offset, type, 1);
    fill(expected + offset, room - offset, type, 2);
    gpu_copy(device_in, in, room);
    gpu_copy(device_inout, expected, room);
    long before = gpu_count("cuLaunchKernel");
    CHECK_EQ(MPI_Reduce_local(in + in_offset, expected + offset, count, type->type, operation->op),
             MPI_SUCCESS);
    CHECK_EQ(MPI_Reduce_local(device_in + in_offset, device_inout + offset, count, type->type,
                              operation->op),
             MPI_SUCCESS);
    char *result = gpu_read(device_inout, room);
    int computes = operation->op == MPI_SUM || operation->op == MPI_PROD;
    CHECK(memcmp(result, expected, offset) == 0);
    for (size_t at = offset; at + type->bytes <= room; at += type->bytes)
        CHECK_MSG(memcmp(result + at, expected + at, type->bytes) == 0 ||
                      (computes && is_nan(result + at, type) && is_nan(expected + at, type)),
                  "%s on %s at offset %zu differs in byte %zu", operation->name, type->name, offset,
                  at - offset);
    free(in);
    free(expected);
    free(result);
    return gpu_count("cuLaunchKernel") - before;
}

static void every_operation(const struct type *type, int has_kernel) {
    int defined = 0;
    for (int i = 0; i < LENGTH(operations); i++) {
        const struct operation *operation = &operations[i];
        if (compare(operation, type, ROOM, 0, 0) < 0) continue;
        defined++;
        // The first call has also launched the kernel's check.
        long launched = compare(operation, type, ROOM, 0, type->bytes);
        CHECK_MSG(!on_stand_in() || (launched > 0) == has_kernel, "%s on %s launched %ld kernels",
                  operation->name, type->name, launched);
        compare(operation, type, ROOM, 1, 3);
    }
    CHECK_MSG(defined >= 2, "%s has %d operations", type->name, defined);
}

int main(int argc, char **argv) {
    has_kernels = argc < 2 || strcmp(argv[1], "working") == 0;
    if (!has_kernels) setenv(argv[1], "modules", 1);
    gpu_start();
    return_errors();
    device_in = gpu_allocate(GPU_PLAIN, LARGE);
    device_inout = gpu_allocate(GPU_PLAIN, LARGE);
    for (int i = 0; i < LENGTH(types); i++) every_operation(&types[i], has_kernels);
    for (int i = 0; i < LENGTH(too_wide); i++) every_operation(&too_wide[i], 0);
    if (!has_kernels) return gpu_finish();

    // Pairs that have no name. The first twelve types are numbers, and the first eight integers.
    for (int value = 0; value < 12; value++) {
        struct type pair = types[value];
        if (pair.type == MPI_BYTE) continue;
        MPI_Type_get_value_index(pair.type, types[(3 * value + 3) % 8].type, &pair.type);
        every_operation(&pair, 1);
    }
    // More than one element for each thread.
    compare(operations, &(struct type){NAMED(MPI_DOUBLE), 8, 52}, LARGE, 0, 0);
    return gpu_finish();
}
