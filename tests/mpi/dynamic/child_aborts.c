// A child's failure ends the parents that wait for it.
// @ranks singleton 2
// @on shm
// @status 7
// @prints MPI_Abort with code 7
#include "partners.h"

int main(int argc, char **argv) {
    test_start();
    MPI_Comm inter = parent_comm();
    if (inter != MPI_COMM_NULL) {
        MPI_Barrier(inter);
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
    MPI_Comm_spawn(argv[0], NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Barrier(inter);
    MPI_Recv(&argc, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    FAIL("a message came from nowhere");
}
