// No rank leaves a barrier before the last one has entered it.
// @ranks 2 3 5 8
#include "collective.h"

// `late` enters only when every rank that must wait for it has seen the barrier stay open.
static void check_waits_for(const struct team *team, int late, int must_wait) {
    MPI_Request request;
    if (world_rank == late) {
        for (int i = 1; i < world_size; i++)
            MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Ibarrier(team->comm, &request);
    } else {
        MPI_Ibarrier(team->comm, &request);
        for (double end = MPI_Wtime() + 0.01; must_wait && MPI_Wtime() < end;) {
            int done;
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            CHECK(!done);
        }
        MPI_Send(NULL, 0, MPI_INT, late, 0, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void) {
    test_start();
    struct team teams[] = {one_group(), two_groups()};
    for (int i = 0; i < LENGTH(teams); i++) {
        const struct team *team = &teams[i];
        for (int late = 0; late < world_size; late++) {
            int late_side = team->side;
            MPI_Bcast(&late_side, 1, MPI_INT, late, MPI_COMM_WORLD);
            check_waits_for(team, late, !team->inter || team->side != late_side);
        }
        for (enum form form = BLOCKING; form < FORMS; form++)
            RUN(form, Barrier, barrier, team->comm);
        MPI_Comm_free(&teams[i].comm);
    }
    return test_finish();
}
