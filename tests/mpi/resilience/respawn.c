// MPI_Comm_spawn replaces a dead rank, and then its replacement when that dies too.
// @ranks 4
// @timeout 15
// @deaths 2
// @on shm tcp mixed
// @prints ranks are whole again
#include "deaths.h"

enum { RANKS = 4, VICTIM = 0, ROUNDS = 3 };

// The newcomer takes the victim's rank, and learns the round.
static MPI_Comm join(MPI_Comm inter, int rank, int *round) {
    MPI_Comm merged, whole;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_EQ(MPI_Intercomm_merge(inter, rank == VICTIM, &merged), MPI_SUCCESS);
    CHECK_EQ(MPI_Bcast(round, 1, MPI_INT, 0, merged), MPI_SUCCESS);
    CHECK_EQ(MPI_Comm_split(merged, 0, rank, &whole), MPI_SUCCESS);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&merged);
    return whole;
}

int main(int argc, char **argv) {
    MPI_Comm comm, inter, survivors;
    int round = 0, rank;
    CHECK(argc == 1);
    mortal_start();
    MPI_Comm_get_parent(&inter);
    if (inter == MPI_COMM_NULL) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    else comm = join(inter, VICTIM, &round);
    for (;;) {
        MPI_Comm_rank(comm, &rank);
        int members = 1 << rank, flag = 1;
        CHECK_EQ(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
        CHECK_EQ(members, (1 << RANKS) - 1);
        MPIX_Comm_agree(comm, &flag);
        if (++round == ROUNDS) break;

        if (rank == VICTIM) raise(SIGKILL);
        CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
        CHECK_EQ(MPIX_Comm_shrink(comm, &survivors), MPI_SUCCESS);
        CHECK_ERROR(MPI_Comm_disconnect(&comm), MPIX_ERR_PROC_FAILED);
        CHECK(comm == MPI_COMM_NULL);
        CHECK_EQ(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, survivors, &inter,
                                MPI_ERRCODES_IGNORE),
                 MPI_SUCCESS);
        MPI_Comm_free(&survivors);
        comm = join(inter, rank, &round);
    }
    MPI_Comm_free(&comm);
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    if (rank == VICTIM) printf("the ranks are whole again\n");
    return 0;
}
