// Functions and datatypes that came after MPICH 4.0 answer as they do in MPICH 5.
#include "../../mpi/check.h"

static void check_supported(MPI_Info info, const char *key, const char *expected) {
    char value[8] = "";
    int length = sizeof value, found = 0;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_STR(value, expected);
}

// For values that fit. A bfloat16 is the upper half of a float.
static uint16_t bfloat(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 16;
}

static void check_bfloat16(void) {
    // The scale is beyond the range of a float16.
    const float scale = 0x1p40f;
    uint16_t own = bfloat((world_rank - 0.5f) * scale), result;
    MPI_Allreduce(&own, &result, 1, MPIX_BFLOAT16, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(result, bfloat(world_size * (world_size - 2) * 0.5f * scale));
    MPI_Allreduce(&own, &result, 1, MPIX_BFLOAT16, MPI_MIN, MPI_COMM_WORLD);
    CHECK_EQ(result, bfloat(-0.5f * scale));
    MPI_Allreduce(&own, &result, 1, MPIX_BFLOAT16, MPI_MAX, MPI_COMM_WORLD);
    CHECK_EQ(result, bfloat((world_size - 1.5f) * scale));

    // 289 and 323 lie halfway between neighbours, and go to the even ones.
    uint16_t factors[] = {bfloat(17), bfloat(19)}, products[] = {bfloat(17), bfloat(17)};
    MPI_Reduce_local(factors, products, 2, MPIX_BFLOAT16, MPI_PROD);
    CHECK(products[0] == bfloat(288) && products[1] == bfloat(324));

    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Datatype copy, inner;
    MPI_Type_dup(MPIX_BFLOAT16, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, NULL, NULL, &inner);
    CHECK(inner == MPIX_BFLOAT16);
    MPI_Type_get_name(inner, name, &length);
    CHECK_STR(name, "MPIX_BFLOAT16");
    MPI_Type_free(&copy);
}

int main(void) {
    test_start();
    check_bfloat16();
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT, &pair);
    CHECK(pair == MPI_FLOAT_INT);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &pair);
    CHECK(pair == MPI_DATATYPE_NULL);

    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    check_supported(info, "mpi_integer8_supported", "true");
    check_supported(info, "mpi_integer16_supported", "true");
    MPI_Info_free(&info);
    return test_finish();
}
