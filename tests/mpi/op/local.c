// MPI_Reduce_local: the wide formats against the C compiler's arithmetic, and user operations.
// @ranks 1
// @on shm
#include "../check.h"
#include <complex.h>

#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

// Exponents cluster at both ends and in the middle, so that results cancel, overflow and underflow.
static quad random_quad(size_t index, uint64_t seed) {
    static const uint64_t centres[] = {0, 0, 0x2000 - 60, 0x3fff - 60, 0x3fff, 0x7fff - 127};
    uint64_t choice = pattern_word(index, seed + 100), exponent = centres[choice % 6];
    uint64_t words[2] = {pattern_word(index, seed), pattern_word(index, seed + 10)};
    exponent += choice >> 8 & (choice & 1 << 20 ? 127 : 1);
    if (choice & 1 << 21) words[0] = 0;
    if ((choice & 3 << 21) == 3 << 21) words[1] &= ~UINT64_C(0) << 47;
    words[1] = (words[1] & ~(UINT64_C(0x7fff) << 48)) | exponent << 48;
    quad number;
    memcpy(&number, words, sizeof number);
    return number;
}

static void quads_round_as_the_compilers_do(void) {
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX};
    for (size_t i = 0; i < 60000; i++) {
        quad a = random_quad(i / 3, 1), b = random_quad(i / 3, 2);
        quad expected = i % 3 == 0 ? a + b : i % 3 == 1 ? a * b : a > b ? a : b;
        CHECK_EQ(MPI_Reduce_local(&a, &b, 1, MPI_REAL16, ops[i % 3]), MPI_SUCCESS);
        // cppcheck-suppress duplicateExpression
        CHECK_MSG(expected != expected ? b != b : !memcmp(&b, &expected, 16), "case %zu differs", i);
    }
}

static void long_doubles(void) {
    long double a = 1 / 3.0L, b = 1e-17L;
    MPI_Reduce_local(&a, &b, 1, MPI_LONG_DOUBLE, MPI_SUM);
    CHECK(b == a + 1e-17L);
    long double complex z = 1 + 2 * I, w = 3 - 4 * I;
    MPI_Reduce_local(&z, &w, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD);
    CHECK(w == 11 + 2 * I);
    struct { long double value; int index; } in[2] = {{b, 1}, {a, 2}}, out[2] = {{a, 0}, {a, 3}};
    MPI_Reduce_local(in, out, 2, MPI_LONG_DOUBLE_INT, MPI_MAXLOC);
    CHECK(out[0].value == b && out[0].index == 1 && out[1].index == 2);
}

static MPI_Datatype spaced;

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == spaced);
    for (int i = 0; i < 2 * *count; i += 2) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void subtract_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type) {
    subtract(in, inout, &(int){(int)*count}, type);
}

static void user_operations(void) {
    int in[] = {9, 9, 9}, out[] = {1, 2, 3}, commutes;
    MPI_Op small, large;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(subtract, 0, &small);
    MPI_Op_create_c(subtract_large, 0, &large);
    MPI_Op_commutative(small, &commutes);
    CHECK(!commutes);
    MPI_Reduce_local(in, out, 2, spaced, small);
    CHECK(out[0] == 8 && out[1] == 2 && out[2] == 6);
    MPI_Reduce_local(in, out, 2, spaced, large);
    CHECK(out[0] == 1 && out[1] == 2 && out[2] == 3);
    MPI_Op_free(&small);
    MPI_Op_free(&large);
    CHECK(small == MPI_OP_NULL);
    MPI_Type_free(&spaced);
}

static void bad_arguments(void) {
    float in = 0, out = 0;
    MPI_Op sum = MPI_SUM;
    CHECK_ERROR(MPI_Reduce_local(&in, &out, 1, MPI_FLOAT, MPI_BAND), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(&in, &out, 1, MPI_FLOAT, MPI_REPLACE), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(&in, &out, 1, MPI_FLOAT, MPI_OP_NULL), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(&out, &out, 1, MPI_FLOAT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Op_free(&sum), MPI_ERR_OP);
}

int main(void) {
    test_start();
    return_errors();
    quads_round_as_the_compilers_do();
    long_doubles();
    user_operations();
    bad_arguments();
    return test_finish();
}
