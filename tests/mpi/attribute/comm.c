// Attributes on communicators: callbacks, their order, their failures, and the predefined keys.
// @ranks 2
// @on shm
#include "../check.h"

#define VALUE(number) ((void *)(intptr_t)(number))

static struct {
    int count, key;
    intptr_t values[8];
    MPI_Comm comm;
} deleted;
static int copy_result, delete_result;

static int add_100(MPI_Comm comm, int key, void *extra, void *in, void *out, int *flag) {
    (void)key;
    CHECK(comm != MPI_COMM_NULL && extra == &deleted);
    *(void **)out = VALUE((intptr_t)in + 100);
    *flag = 1;
    return copy_result;
}

static int record(MPI_Comm comm, int key, void *value, void *extra) {
    int size, finalized;
    CHECK(extra == &deleted);
    MPI_Finalized(&finalized);
    CHECK(!finalized && MPI_Comm_size(comm, &size) == MPI_SUCCESS);
    if (delete_result != MPI_SUCCESS) return delete_result;
    deleted.values[deleted.count++] = (intptr_t)value;
    deleted.key = key;
    deleted.comm = comm;
    return MPI_SUCCESS;
}

// -1 if it is not set.
static intptr_t value_of(MPI_Comm comm, int key) {
    void *value;
    int flag;
    CHECK_EQ(MPI_Comm_get_attr(comm, key, &value, &flag), MPI_SUCCESS);
    return flag ? (intptr_t)value : -1;
}

static void copying(void) {
    MPI_Comm comm, copy;
    MPI_Request request;
    int keys[3];
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[0], NULL);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[1], NULL);
    MPI_Comm_create_keyval(add_100, MPI_COMM_NULL_DELETE_FN, &keys[2], &deleted);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 3; i++) MPI_Comm_set_attr(comm, keys[i], VALUE(i));

    // The copy is of the attributes at the call, not at its completion.
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Comm_set_attr(comm, keys[1], VALUE(9));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(value_of(copy, keys[0]), -1);
    CHECK_EQ(value_of(copy, keys[1]), 1);
    CHECK_EQ(value_of(copy, keys[2]), 102);
    MPI_Comm_free(&copy);

    MPI_Comm_dup(comm, &copy);
    CHECK_EQ(value_of(copy, keys[1]), 9);
    MPI_Comm_free(&copy);
    MPI_Comm_split(comm, 0, 0, &copy);
    CHECK_EQ(value_of(copy, keys[1]), -1);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    for (int i = 0; i < 3; i++) MPI_Comm_free_keyval(&keys[i]);
}

static void a_freed_key_lives_while_it_is_used(void) {
    MPI_Comm comm;
    int key, other;
    MPI_Comm_create_keyval(add_100, record, &key, &deleted);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, VALUE(1));
    MPI_Comm_set_attr(comm, key, VALUE(2));
    CHECK(deleted.count == 1 && deleted.values[0] == 1);

    int number = key;
    MPI_Comm handle = comm;
    MPI_Comm_free_keyval(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
    MPI_Comm_create_keyval(add_100, record, &other, &deleted);
    CHECK(other != number);
    CHECK_EQ(value_of(comm, number), 2);
    key = number;
    CHECK_EQ(MPI_Comm_free_keyval(&key), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    CHECK(deleted.count == 2 && deleted.key == number && deleted.comm == handle);
    MPI_Comm_free_keyval(&other);
}

static void failures(void) {
    MPI_Comm comm, copy;
    int key, flag, predefined = MPI_TAG_UB;
    void *value;
    MPI_Comm_create_keyval(add_100, record, &key, &deleted);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, VALUE(1));
    copy_result = delete_result = MPI_ERR_QUOTA;
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Comm_set_attr(comm, key, VALUE(2)), MPI_ERR_QUOTA);
    CHECK_ERROR(MPI_Comm_delete_attr(comm, key), MPI_ERR_QUOTA);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_QUOTA);
    CHECK_EQ(value_of(comm, key), 1);
    copy_result = delete_result = MPI_SUCCESS;
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);

    int stale = key;
    MPI_Comm_free_keyval(&key);
    CHECK_ERROR(MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &flag), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, MPI_TAG_UB), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_free_keyval(&predefined), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_free_keyval(&stale), MPI_ERR_KEYVAL);
}

static int predefined_value(int key) {
    intptr_t address = value_of(MPI_COMM_WORLD, key);
    CHECK(address != -1);
    return *(int *)address;
}

static void predefined_keys(void) {
    int class;
    CHECK_EQ(predefined_value(MPI_TAG_UB), INT32_MAX);
    CHECK_EQ(predefined_value(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQ(predefined_value(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(predefined_value(MPI_WTIME_IS_GLOBAL), 0);
    CHECK_EQ(predefined_value(MPI_APPNUM), 0);
    MPI_Add_error_class(&class);
    CHECK(predefined_value(MPI_LASTUSEDCODE) >= class);
}

static void deprecated_names(void) {
    int key, flag;
    void *value;
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &key, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, key, VALUE(4));
    MPI_Attr_get(MPI_COMM_WORLD, key, &value, &flag);
    CHECK(flag && value == VALUE(4));
    MPI_Attr_delete(MPI_COMM_WORLD, key);
    CHECK_EQ(value_of(MPI_COMM_WORLD, key), -1);
    MPI_Keyval_free(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
}

int main(void) {
    test_start();
    return_errors();
    copying();
    a_freed_key_lives_while_it_is_used();
    failures();
    predefined_keys();
    deprecated_names();

    // MPI_Finalize clears MPI_COMM_SELF first, newest attribute first.
    deleted.count = 0;
    for (int i = 0; i < 4; i++) {
        int key;
        MPI_Comm_create_keyval(add_100, record, &key, &deleted);
        MPI_Comm_set_attr(i == 1 ? MPI_COMM_WORLD : MPI_COMM_SELF, key, VALUE(i));
        MPI_Comm_free_keyval(&key);
    }
    test_finish();
    CHECK_EQ(deleted.count, 4);
    CHECK(memcmp(deleted.values, (intptr_t[]){3, 2, 0, 1}, 4 * sizeof(intptr_t)) == 0);
    return 0;
}
