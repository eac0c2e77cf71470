// A spawned job gets its arguments and directory, talks to its parents, and spawns in turn.
// @ranks singleton 1 3
#include "partners.h"

#include <sys/stat.h>
#include <unistd.h>

static char awkward[] = "a b\n'$c' = \xff";

static void child(int argc, char **argv) {
    MPI_Comm parent = parent_comm(), merged, grandchild;
    char name[MPI_MAX_OBJECT_NAME];
    int length, rank, parents = atoi(argv[2]);
    CHECK_EQ(argc, 6);
    CHECK_STR(argv[3], awkward);
    CHECK_STR(argv[4], "");
    CHECK_STR(argv[5], ":");
    CHECK_EQ(access("../nursery", F_OK), 0);
    MPI_Comm_get_name(parent, name, &length);
    CHECK_STR(name, "MPI_COMM_PARENT");
    CHECK(parent_comm() == parent);
    trade_with_all(parent, 1, parents);

    MPI_Intercomm_merge(parent, 1, &merged);
    MPI_Comm_rank(merged, &rank);
    CHECK_EQ(rank, parents + world_rank);
    char *arguments[] = {"grandchild", argv[2], NULL};
    MPI_Comm_spawn(argv[0], arguments, 1, MPI_INFO_NULL, parents, merged, &grandchild,
                   MPI_ERRCODES_IGNORE);
    trade_with_all(grandchild, 0, 1);
    MPI_Comm_disconnect(&grandchild);
    MPI_Comm_disconnect(&merged);
    MPI_Comm_disconnect(&parent);
    CHECK(parent == MPI_COMM_NULL && parent_comm() == MPI_COMM_NULL);
}

static void first_generation(char *program) {
    CHECK(parent_comm() == MPI_COMM_NULL);
    MPI_Comm children, merged, grandchild;
    int codes[3] = {-1, -1, -1}, root = world_size - 1;
    if (world_rank == root) {
        char size[16], *arguments[] = {"child", size, awkward, "", ":", NULL};
        snprintf(size, sizeof size, "%d", world_size);
        CHECK_EQ(mkdir("nursery", 0700), 0);
        MPI_Info info = info_of("wdir", "nursery");
        MPI_Comm_spawn(program, arguments, 2, info, root, MPI_COMM_WORLD, &children, codes);
        MPI_Info_free(&info);
    } else {
        MPI_Comm_spawn(NULL, NULL, -1, MPI_INFO_NULL, root, MPI_COMM_WORLD, &children, codes);
    }
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == -1);
    trade_with_all(children, 0, 2);

    MPI_Intercomm_merge(children, 0, &merged);
    MPI_Comm_spawn(NULL, NULL, 0, MPI_INFO_NULL, world_size, merged, &grandchild,
                   MPI_ERRCODES_IGNORE);
    trade_with_all(grandchild, 0, 1);
    MPI_Comm_disconnect(&grandchild);
    MPI_Comm_disconnect(&merged);
    MPI_Comm_disconnect(&children);
}

int main(int argc, char **argv) {
    test_start();
    if (argc == 1) {
        first_generation(realpath(argv[0], NULL));
        return test_finish();
    }
    if (strcmp(argv[1], "child") == 0) {
        child(argc, argv);
    } else {
        MPI_Comm parent = parent_comm();
        trade_with_all(parent, 1, atoi(argv[2]) + 2);
        MPI_Comm_disconnect(&parent);
    }
    return MPI_Finalize();
}
