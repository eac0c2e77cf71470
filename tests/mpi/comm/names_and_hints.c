// A communicator's name and hints are its own: a duplicate starts with neither.
// @ranks 2
// @on shm
#include "../check.h"

static const char *name_of(MPI_Comm comm) {
    static char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQ(length, strlen(name));
    return name;
}

static const char *hint_of(MPI_Comm comm, const char *key) {
    static char value[16];
    MPI_Info info;
    int flag;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get(info, key, 15, value, &flag);
    MPI_Info_free(&info);
    return flag ? value : "absent";
}

int main(void) {
    MPI_Comm comm, copy;
    MPI_Info info;
    MPI_Request request;
    char long_name[2 * MPI_MAX_OBJECT_NAME] = {0};
    test_start();
    CHECK_STR(name_of(MPI_COMM_WORLD), "MPI_COMM_WORLD");
    CHECK_STR(name_of(MPI_COMM_SELF), "MPI_COMM_SELF");
    CHECK_STR(name_of(MPI_COMM_NULL), "MPI_COMM_NULL");

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    CHECK_STR(hint_of(comm, "mpi_assert_no_any_tag"), "true");
    CHECK_STR(hint_of(comm, "mpi_assert_no_any_source"), "false");
    CHECK_STR(hint_of(comm, "unknown"), "absent");
    MPI_Comm_set_name(comm, " solver  ");
    CHECK_STR(name_of(comm), " solver");

    MPI_Comm_dup(comm, &copy);
    CHECK_STR(name_of(copy), "");
    CHECK_STR(hint_of(copy, "mpi_assert_no_any_tag"), "false");
    MPI_Comm_free(&copy);

    MPI_Info_delete(info, "mpi_assert_no_any_tag");
    MPI_Info_set(info, "mpi_assert_exact_length", "true");
    MPI_Comm_set_info(comm, info);
    CHECK_STR(hint_of(comm, "mpi_assert_no_any_tag"), "true");
    CHECK_STR(hint_of(comm, "mpi_assert_exact_length"), "true");

    MPI_Comm_idup_with_info(MPI_COMM_WORLD, info, &copy, &request);
    MPI_Info_free(&info);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_STR(hint_of(copy, "mpi_assert_exact_length"), "true");

    memset(long_name, 'n', sizeof long_name - 1);
    MPI_Comm_set_name(copy, long_name);
    CHECK_EQ(strlen(name_of(copy)), MPI_MAX_OBJECT_NAME - 1);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    return test_finish();
}
