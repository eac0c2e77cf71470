// A program's own error classes, codes and strings.
// @ranks 1
// @on shm
// @abi standard
#include "errors.h"

int main(void) {
    int class, code, found, *last_used;
    MPI_Add_error_class(&class);
    test_start();
    return_errors();
    MPI_Add_error_code(class, &code);
    CHECK(class > MPI_ERR_LASTCODE && code > class);
    CHECK_ERROR(code, class);
    CHECK_ERROR(class, class);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last_used, &found);
    CHECK(found && *last_used >= class);

    CHECK_STR(string_of(code), "");
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "second");
    CHECK_STR(string_of(code), "second");
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_IO, "mine"), MPI_ERR_ARG);
    CHECK_SAYS(MPI_Add_error_code(code, &found), MPI_ERR_ARG, "not an error class");

    CHECK_SAYS(MPI_Remove_error_class(class), MPI_ERR_ARG, "codes must be removed first");
    CHECK_SAYS(MPI_Remove_error_code(code), MPI_ERR_ARG, "string must be removed first");
    CHECK_EQ(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_class(class), MPI_SUCCESS);
    CHECK_ERROR(MPI_Error_class(code, &found), MPI_ERR_ARG);

    for (int standard = MPI_SUCCESS; standard <= MPI_ERR_ABI; standard++) {
        CHECK_ERROR(standard, standard);
        CHECK(strstr(string_of(standard), "MPI_") != NULL);
    }
    return test_finish();
}
