// Groups connect through a port; clients queue; a bad or closed port, or no accept, is an error.
// @ranks 2 5
#include "partners.h"

int main(void) {
    test_start();
    return_errors();
    int side = world_rank % 2, servers = (world_size + 1) / 2;
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    char port[MPI_MAX_PORT_NAME] = "";
    if (world_rank == 0) CHECK_EQ(MPI_Open_port(MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);

    // This client times out, and the accepts that follow must skip it.
    MPI_Info impatient = info_of("timeout", "0.1");
    if (side == 1) CHECK_ERROR(MPI_Comm_connect(port, impatient, 0, half, &inter), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);

    for (int round = 0; round < 3; round++) {
        int last = world_size - servers - 1;
        CHECK_EQ(side == 0
                     ? MPI_Comm_accept(world_rank ? NULL : port, MPI_INFO_NULL, 0, half, &inter)
                     : MPI_Comm_connect(port, MPI_INFO_NULL, last, half, &inter),
                 MPI_SUCCESS);
        trade_with_all(inter, side, side == 0 ? world_size - servers : servers);
        CHECK_EQ(MPI_Comm_disconnect(&inter), MPI_SUCCESS);
    }

    // All call at once, and each is served once.
    int callers = 0;
    for (int turn = 1; turn < (world_rank == 0 ? world_size : 2); turn++) {
        int caller = world_rank;
        if (world_rank == 0) {
            CHECK_EQ(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_SUCCESS);
            MPI_Recv(&caller, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
            callers |= 1 << caller;
        } else {
            CHECK_EQ(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_SUCCESS);
            MPI_Send(&caller, 1, MPI_INT, 0, 0, inter);
        }
        MPI_Comm_disconnect(&inter);
    }
    if (world_rank == 0) {
        CHECK_EQ(callers, (1 << world_size) - 2);
        CHECK_EQ(MPI_Close_port(port), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Comm_connect("not a port", MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Comm_connect(port, impatient, 0, half, &inter), MPI_ERR_PORT);
    CHECK(inter == MPI_COMM_NULL);
    return test_finish();
}
