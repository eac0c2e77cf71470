// Queries about the ABI, and handles as integers.
// @ranks 1
// @on shm
#include "../check.h"

#ifdef MPI_ABI_VERSION
static void check_key(MPI_Info info, const char *key, const char *expected) {
    char value[16];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK_MSG(found, "there is no %s", key);
    CHECK_STR(value, expected);
}

static void check_abi(MPI_Comm made) {
    int major, minor, yes = 7, no = 7, is_set;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Info info;
    MPI_Abi_get_info(&info);
    check_key(info, "mpi_count_size", "8");
    MPI_Info_free(&info);

    MPI_Abi_get_fortran_info(&info);
    check_key(info, "mpi_double_precision_size", "8");
    check_key(info, "mpi_integer16_supported", "true");
    MPI_Info_set(info, "mpi_integer_size", "8");
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_set(info, "mpi_integer_size", "4");
    CHECK_EQ(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_free(&info);

    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
    CHECK(yes == 1 && no == 0 && is_set);
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(sizeof yes, &no, &yes), MPI_ERR_ABI);
    CHECK_EQ(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no), MPI_SUCCESS);

    CHECK_EQ(MPI_Comm_toint(MPI_COMM_WORLD), (intptr_t)MPI_COMM_WORLD);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(made)) == made);
    CHECK(MPI_Type_fromint(MPI_Type_toint(MPI_INT)) == MPI_INT);
    CHECK(MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
}
#else
// Newer than the header that this is compiled with. Programs tell the ABIs apart by it.
extern int MPI_Abi_get_version(int *major, int *minor) __attribute__((weak));

static void check_abi(MPI_Comm made) {
    int major, minor, count, cancelled;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(made)) == made);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);

    MPI_Status status = {.MPI_SOURCE = 3}, copy;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Status_set_elements(&status, MPI_INT, 5);
    MPI_Status_set_cancelled(&status, 1);
    CHECK(status.count_lo == 20 && status.count_hi_and_cancelled == 1);
    MPI_Status_c2f(&status, fortran);
    CHECK_EQ(fortran[MPI_F_SOURCE], 3);
    MPI_Status_f2c(fortran, &copy);
    MPI_Get_count(&copy, MPI_INT, &count);
    MPI_Test_cancelled(&copy, &cancelled);
    CHECK(count == 5 && cancelled);
}
#endif

int main(void) {
    test_start();
    return_errors();
    MPI_Comm made;
    MPI_Comm_dup(MPI_COMM_WORLD, &made);
    check_abi(made);
    MPI_Comm_free(&made);
    return test_finish();
}
