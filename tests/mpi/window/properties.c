// A window's attributes, group, hints and name.
// @ranks 2
// @on shm
// Its windows stay on the host on the GPU routes: it compares MPI_WIN_BASE with its own address.
// @env TEST_HOST_WINDOWS=1
#include "window.h"

static int deletions;

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key;
    CHECK(value == &deletions && state == &world_rank);
    deletions++;
    return MPI_SUCCESS;
}

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static void check_hint(MPI_Win win, const char *key, const char *expected) {
    char value[64];
    int length = sizeof value, found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK(found);
    CHECK_STR(value, expected);
    MPI_Info_free(&info);
}

int main(void) {
    test_start();
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC};
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window window = open_window(kind, 100);
        MPI_Win win = window.win;
        CHECK(attribute(win, MPI_WIN_BASE) == (kind == DYNAMIC ? MPI_BOTTOM : window.base));
        CHECK_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), kind == DYNAMIC ? 0 : 100);
        CHECK_EQ(*(int *)attribute(win, MPI_WIN_DISP_UNIT), 1);
        CHECK_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), flavors[kind]);
        CHECK_EQ(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

        int key, size, length;
        MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, &world_rank);
        MPI_Win_set_attr(win, key, &deletions);
        CHECK(attribute(win, key) == &deletions);
        MPI_Win_delete_attr(win, key);
        MPI_Win_set_attr(win, key, &deletions);
        MPI_Win_free_keyval(&key);

        MPI_Group group;
        MPI_Win_get_group(win, &group);
        MPI_Group_size(group, &size);
        CHECK_EQ(size, world_size);
        MPI_Group_free(&group);

        check_hint(win, "accumulate_ordering", "rar,raw,war,waw");
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "accumulate_ordering", "rar,waw");
        MPI_Info_set(info, "no_locks", "perhaps");
        MPI_Win_set_info(win, info);
        MPI_Info_free(&info);
        check_hint(win, "accumulate_ordering", "rar,waw");
        check_hint(win, "no_locks", "false");

        char name[MPI_MAX_OBJECT_NAME];
        MPI_Win_set_name(win, "halo");
        MPI_Win_get_name(win, name, &length);
        CHECK_STR(name, "halo");
        CHECK_EQ(length, 4);

        close_window(&window);
        CHECK_EQ(deletions, 2 * (kind + 1));
    }
    return test_finish();
}
