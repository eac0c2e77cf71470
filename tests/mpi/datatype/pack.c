// MPI_Pack and external32.
// @ranks 1
// @on shm
#include "../check.h"
#include <complex.h>
#include <float.h>
#include <math.h>

static void native(void) {
    struct { short value; int index; } pairs[2] = {{1, 2}, {3, 4}}, back[2];
    char packed[20];
    double number = 2.5;
    int position = 0, size;
    MPI_Pack_size(2, MPI_SHORT_INT, MPI_COMM_SELF, &size);
    CHECK_EQ(size, 12);
    MPI_Pack(pairs, 2, MPI_SHORT_INT, packed, 20, &position, MPI_COMM_SELF);
    MPI_Pack(&number, 1, MPI_DOUBLE, packed, 20, &position, MPI_COMM_SELF);
    CHECK_ERROR(MPI_Pack(packed, 1, MPI_CHAR, packed, 20, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    CHECK_EQ(position, 20);
    position = 0;
    number = 0;
    MPI_Unpack(packed, 20, &position, back, 2, MPI_SHORT_INT, MPI_COMM_SELF);
    CHECK_ERROR(MPI_Unpack(packed, 19, &position, &number, 1, MPI_DOUBLE, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    MPI_Unpack(packed, 20, &position, &number, 1, MPI_DOUBLE, MPI_COMM_SELF);
    CHECK(back[0].value == 1 && back[1].index == 4 && number == 2.5);
}

// `value` has these bytes in external32, and the first `significant` native bytes come back.
static void encodes(MPI_Datatype type, const void *value, int significant, const char *bytes, int size) {
    char packed[32], back[32];
    MPI_Aint position = 0, external_size;
    MPI_Pack_external_size("external32", 1, type, &external_size);
    CHECK_EQ(external_size, size);
    CHECK_EQ(MPI_Pack_external("external32", value, 1, type, packed, size, &position), MPI_SUCCESS);
    CHECK(position == size && memcmp(packed, bytes, size) == 0);
    position = 0;
    MPI_Unpack_external("external32", packed, size, &position, back, 1, type);
    CHECK(position == size && memcmp(back, value, significant) == 0);
}

static void external32(void) {
    encodes(MPI_INT, &(int){0x01020304}, 4, "\1\2\3\4", 4);
    encodes(MPI_LONG, &(long){-2}, sizeof(long), "\xff\xff\xff\xfe", 4);
    encodes(MPI_UNSIGNED_LONG, &(unsigned long){0xfffffffe}, sizeof(long), "\xff\xff\xff\xfe", 4);
    encodes(MPI_WCHAR, &(int){0x20ac}, 4, "\x20\xac", 2);
    encodes(MPI_DOUBLE, &(double){-2}, 8, "\xc0\0\0\0\0\0\0\0", 8);
    encodes(MPI_C_FLOAT_COMPLEX, &(float complex){1 + 2 * I}, 8, "\x3f\x80\0\0\x40\0\0\0", 8);
    encodes(MPI_LONG_DOUBLE, &(long double){-1.5L - 0x1p-63L}, 10,
            "\xbf\xff\x80\0\0\0\0\0\0\2\0\0\0\0\0\0", 16);

    const long double edges[] = {0, LDBL_MAX, LDBL_MIN, LDBL_MIN / 1024, -INFINITY, 1 / 3.0L, NAN};
    long double back[LENGTH(edges)];
    char packed[16 * LENGTH(edges)];
    MPI_Aint position = 0;
    MPI_Pack_external("external32", edges, LENGTH(edges), MPI_LONG_DOUBLE, packed, sizeof packed, &position);
    position = 0;
    MPI_Unpack_external("external32", packed, sizeof packed, &position, back, LENGTH(edges), MPI_LONG_DOUBLE);
    for (int i = 0; i < LENGTH(edges); i++) CHECK(isnan(edges[i]) ? isnan(back[i]) : back[i] == edges[i]);

    position = 0;
    CHECK_ERROR(MPI_Pack_external("external32", &(long){1L << 40}, 1, MPI_LONG, packed, 4, &position),
                MPI_ERR_CONVERSION);
    CHECK_ERROR(MPI_Pack_external_size("native", 1, MPI_INT, &position), MPI_ERR_UNSUPPORTED_DATAREP);
}

int main(void) {
    test_start();
    return_errors();
    native();
    external32();
    return test_finish();
}
