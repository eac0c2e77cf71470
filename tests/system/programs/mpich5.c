// Functions that came with MPI 4.1 and 5.0 answer as they do in MPICH 5.
#include "../../mpi/check.h"

static void check_supported(MPI_Info info, const char *key, const char *expected) {
    char value[8] = "";
    int length = sizeof value, found = 0;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_STR(value, expected);
}

int main(void) {
    test_start();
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
