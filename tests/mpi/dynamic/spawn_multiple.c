// The programs of one spawn share a world, and each knows its number.
// @ranks singleton 2
#include "partners.h"

#include <libgen.h>

int main(int argc, char **argv) {
    test_start();
    MPI_Comm inter = parent_comm();
    if (inter != MPI_COMM_NULL) {
        int *appnum, found, parents;
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
        CHECK(found);
        CHECK_EQ(world_size, 3);
        CHECK_EQ(*appnum, world_rank > 0);
        CHECK_EQ(argc, 1 + *appnum);
        MPI_Comm_remote_size(inter, &parents);
        trade_with_all(inter, 1, parents);
        // Neither side disconnects: finalize must do.
        MPI_Comm_free(&inter);
        CHECK(parent_comm() == MPI_COMM_NULL);
        return MPI_Finalize();
    }
    char *programs[] = {argv[0], basename(strdup(argv[0]))};
    char *none[] = {NULL}, *one[] = {"second", NULL}, **arguments[] = {none, one};
    int counts[] = {1, 2};
    MPI_Info infos[] = {info_of("host", "localhost"), info_of("path", dirname(strdup(argv[0])))};
    MPI_Comm_spawn_multiple(2, programs, arguments, counts, infos, 0, MPI_COMM_WORLD, &inter,
                            MPI_ERRCODES_IGNORE);
    trade_with_all(inter, 0, 3);
    MPI_Comm_free(&inter);
    return test_finish();
}
