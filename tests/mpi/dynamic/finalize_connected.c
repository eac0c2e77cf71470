// Jobs that finalize while connected lose nothing, whichever of them gets there first.
// @ranks 2
// @args parents
// @args children
#include "partners.h"
#include <unistd.h>

int main(int argc, char **argv) {
    CHECK(argc == 2);
    test_start();
    MPI_Comm inter = parent_comm();
    int is_parent = inter == MPI_COMM_NULL;
    if (is_parent)
        MPI_Comm_spawn(argv[0], argv + 1, world_size, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
    // The side that the argument names sends and leaves. The other is late twice.
    static char large[MIB], small[100];
    if (is_parent == (strcmp(argv[1], "parents") == 0)) {
        MPI_Request request;
        fill_pattern(large, sizeof large, world_rank);
        fill_pattern(small, sizeof small, world_rank);
        MPI_Isend(large, sizeof large, MPI_BYTE, world_rank, 0, inter, &request);
        MPI_Request_free(&request);
        MPI_Send(small, sizeof small, MPI_BYTE, world_rank, 1, inter);
    } else {
        usleep(200000);
        MPI_Recv(large, sizeof large, MPI_BYTE, world_rank, 0, inter, MPI_STATUS_IGNORE);
        CHECK_PATTERN(large, sizeof large, world_rank);
        usleep(200000);
        MPI_Recv(small, sizeof small, MPI_BYTE, world_rank, 1, inter, MPI_STATUS_IGNORE);
        CHECK_PATTERN(small, sizeof small, world_rank);
    }
    return is_parent ? test_finish() : MPI_Finalize();
}
