// Counts in a status, large counts, unnamed predefined types, names, attributes and bad arguments.
// @ranks 1
// @on shm
#include "../check.h"

static void partial_messages(void) {
    struct { double value; int index; } pairs[3] = {{0, 0}};
    char bytes[32] = {0};
    MPI_Status status;
    int count;
    MPI_Sendrecv(bytes, 32, MPI_PACKED, 0, 0, pairs, 3, MPI_DOUBLE_INT, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_count(&status, MPI_DOUBLE_INT, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, MPI_DOUBLE_INT, &count);
    CHECK_EQ(count, 5);
    MPI_Status_set_elements(&status, MPI_DOUBLE_INT, 4);
    MPI_Get_count(&status, MPI_DOUBLE_INT, &count);
    CHECK_EQ(count, 2);
}

static void large_counts(void) {
    const MPI_Count many = (MPI_Count)1 << 40;
    MPI_Datatype vast;
    MPI_Status status = {0};
    MPI_Count large;
    int small;
    MPI_Type_vector_c(many, 1, 2, MPI_INT, &vast);
    MPI_Type_commit(&vast);
    MPI_Type_size(vast, &small);
    MPI_Type_size_c(vast, &large);
    CHECK(small == MPI_UNDEFINED && large == 4 * many);
    MPI_Status_set_elements_x(&status, vast, many + 1);
    MPI_Get_elements(&status, vast, &small);
    MPI_Get_elements_c(&status, vast, &large);
    CHECK(small == MPI_UNDEFINED && large == many + 1);
    CHECK_ERROR(MPI_Type_get_envelope(vast, &small, &small, &small, &small), MPI_ERR_TYPE);
    MPI_Datatype impossible;
    CHECK_ERROR(MPI_Type_contiguous_c(many, vast, &impossible), MPI_ERR_ARG);
    MPI_Type_free(&vast);
}

static void unnamed_types(void) {
    MPI_Datatype real, again, row, type;
    int size, integers[2];
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    MPI_Type_size(real, &size);
    CHECK(real == again && size == 8);
    MPI_Type_get_contents(real, 2, 0, 0, integers, NULL, NULL);
    CHECK(integers[0] == 10 && integers[1] == MPI_UNDEFINED);
    MPI_Type_contiguous(2, real, &row);
    MPI_Type_get_contents(row, 1, 0, 1, integers, NULL, &again);
    CHECK(again == real);
    MPI_Type_free(&row);
    CHECK_ERROR(MPI_Type_free(&real), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
    MPI_Type_create_f90_complex(6, 30, &type);
    MPI_Type_size(type, &size);
    CHECK_EQ(size, 8);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 2, &type);
    CHECK(type == MPI_INTEGER2);
#if MPI_VERSION >= 5
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_C_DOUBLE_COMPLEX, MPI_INT, &type);
    CHECK(type == MPI_DATATYPE_NULL);
    CHECK_ERROR(MPI_Type_get_value_index(MPI_DATATYPE_NULL, MPI_INT, &type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_get_value_index(MPI_INT, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    struct { float value; int64_t index; } in[2] = {{1, 5}, {2, 9}}, out[2] = {{1, 7}, {3, 1}};
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &type);
    MPI_Reduce_local(in, out, 2, type, MPI_MINLOC);
    CHECK(out[0].index == 5 && out[1].value == 2 && out[1].index == 9);
#endif
}

static int count_deletion(MPI_Datatype type, int key, void *value, void *state) {
    (void)type, (void)key, (void)state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void names_and_attributes(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length, key, found, deletions = 0, *value;
    MPI_Datatype type, copy;
    MPI_Type_get_name(MPI_DOUBLE, name, &length);
    CHECK_STR(name, "MPI_DOUBLE");
    MPI_Type_dup(MPI_DOUBLE, &type);
    MPI_Type_set_name(type, "mass  ");
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, NULL);
    MPI_Type_set_attr(type, key, &deletions);
    MPI_Type_dup(type, &copy);
    MPI_Type_get_name(type, name, &length);
    CHECK_STR(name, "mass");
    MPI_Type_get_name(copy, name, &length);
    CHECK_EQ(length, 0);
    MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && value == &deletions);
    MPI_Type_delete_attr(copy, key);
    MPI_Type_free_keyval(&key);
    MPI_Type_free(&copy);
    MPI_Type_free(&type);
    CHECK_EQ(deletions, 2);
}

static void bad_arguments(void) {
    MPI_Datatype type, named = MPI_INT;
    int one = 1, two = 2, data[2] = {0};
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_create_subarray(1, &two, &two, &one, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_free(&named), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Send(data, 1, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
    CHECK_EQ(MPI_Send(data, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_SELF), MPI_SUCCESS);
    CHECK_ERROR(MPI_Type_get_contents(MPI_INT, 2, 0, 0, data, NULL, NULL), MPI_ERR_TYPE);
    MPI_Type_vector(1, 1, 1, MPI_INT, &type);
    CHECK_ERROR(MPI_Type_get_contents(type, 2, 0, 1, data, NULL, &named), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Send(data, 1, type, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
    MPI_Type_free(&type);
}

int main(void) {
    test_start();
    return_errors();
    partial_messages();
    large_counts();
    unnamed_types();
    names_and_attributes();
    bad_arguments();
    return test_finish();
}
