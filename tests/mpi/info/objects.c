// Info objects, which work before MPI_Init and after MPI_Finalize too.
// @ranks singleton 2
// @on shm
#include "../check.h"

static void keys_and_values(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_VAL + 1];
    int flag, length;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "1");
    MPI_Info_set(info, "second", "2");
    MPI_Info_set(info, "third", "3");
    MPI_Info_set(info, "first", "long\xffvalue");
    MPI_Info_delete(info, "second");
    MPI_Info_dup(info, &copy);
    MPI_Info_set(info, "third", "changed");
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);

    MPI_Info_get_nkeys(copy, &length);
    CHECK_EQ(length, 2);
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK_STR(text, "third");
    MPI_Info_get(copy, "third", MPI_MAX_INFO_VAL, text, &flag);
    CHECK_STR(text, "3");
    MPI_Info_get_valuelen(copy, "first", &length, &flag);
    CHECK(flag && length == 10);

    // MPI_Info_get counts without the terminator, and MPI_Info_get_string with it.
    MPI_Info_get(copy, "first", 5, text, &flag);
    CHECK_STR(text, "long\xff");
    length = 4;
    MPI_Info_get_string(copy, "first", &length, text, &flag);
    CHECK_STR(text, "lon");
    CHECK_EQ(length, 11);
    length = 0;
    MPI_Info_get_string(copy, "third", &length, NULL, &flag);
    CHECK(flag && length == 2);
    MPI_Info_get_string(copy, "second", &length, text, &flag);
    CHECK(!flag && length == 2);
    CHECK_STR(text, "lon");
    MPI_Info_free(&copy);
}

static void environment(int argc, char **argv) {
    MPI_Info made;
    char text[MPI_MAX_INFO_VAL + 1];
    int flag;
    MPI_Info_get(MPI_INFO_ENV, "maxprocs", MPI_MAX_INFO_VAL, text, &flag);
    CHECK(flag && atoi(text) == world_size);
    MPI_Info_create_env(argc, argv, &made);
    MPI_Info_get(made, "command", MPI_MAX_INFO_VAL, text, &flag);
    CHECK(flag);
    CHECK_STR(text, argv[0]);
    MPI_Info_free(&made);
}

static void errors(void) {
    MPI_Info info, predefined = MPI_INFO_ENV;
    char text[MPI_MAX_INFO_VAL + 2] = {0};
    return_errors();
    MPI_Info_create(&info);
    CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
    CHECK_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    CHECK_ERROR(MPI_Info_set(info, text, "value"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_delete(info, "key"), MPI_ERR_INFO_NOKEY);
    CHECK_ERROR(MPI_Info_get_nthkey(info, 0, text), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Info_free(&predefined), MPI_ERR_INFO);
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    keys_and_values();
    test_start();
    environment(argc, argv);
    errors();
    test_finish();
    keys_and_values();
    return 0;
}
