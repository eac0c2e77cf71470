// Another job may end before or during a revocation, and right after an agreement.
// @ranks 3
// @on shm tcp
// @abi standard
// @timeout 60
#include "deaths.h"

enum { ENDS_FIRST, IS_REVOKED, AGREES, CASES };

static void act(MPI_Comm inter, int what, int is_parent) {
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    if (what == AGREES) {
        int flag = is_parent ? 6 : 3;
        CHECK_EQ(MPIX_Comm_agree(inter, &flag), MPI_SUCCESS);
        CHECK_EQ(flag, is_parent ? 3 : 6);
    } else if (is_parent && world_rank == 1) {
        if (what == ENDS_FIRST) usleep(300000);
        CHECK_EQ(MPIX_Comm_revoke(inter), MPI_SUCCESS);
    } else if (is_parent || what == IS_REVOKED) {
        CHECK_ERROR(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, inter, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    }
}

int main(int argc, char **argv) {
    MPI_Comm inter;
    mortal_start();
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        CHECK(argc == 2);
        act(inter, atoi(argv[1]), 0);
        CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
        return 0;
    }
    for (int what = 0; what < CASES; what++) {
        char digit[] = {(char)('0' + what), 0}, *arguments[] = {digit, NULL};
        CHECK_EQ(MPI_Comm_spawn(argv[0], arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                                MPI_ERRCODES_IGNORE),
                 MPI_SUCCESS);
        act(inter, what, 1);
        MPI_Comm_free(&inter);
    }
    return survivor_finish();
}
