// Children are spawned and exit repeatedly, and a send that was freed has arrived once disconnect
// returns.
// @ranks singleton 2
#include "partners.h"

int main(int argc, char **argv) {
    (void)argc;
    test_start();
    char *data = allocate(MIB);
    MPI_Request request;
    MPI_Comm inter = parent_comm();
    if (inter != MPI_COMM_NULL) {
        int round;
        MPI_Recv(&round, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
        fill_pattern(data, MIB, round);
        MPI_Isend(data, MIB, MPI_BYTE, 0, 0, inter, &request);
        MPI_Request_free(&request);
        MPI_Comm_disconnect(&inter);
        memset(data, 0, MIB);
        return MPI_Finalize();
    }
    for (int round = 0; round < 10; round++) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter,
                       MPI_ERRCODES_IGNORE);
        MPI_Send(&round, 1, MPI_INT, 0, 0, inter);
        MPI_Irecv(data, MIB, MPI_BYTE, 0, 0, inter, &request);
        MPI_Request_free(&request);
        MPI_Comm_disconnect(&inter);
        CHECK_PATTERN(data, MIB, round);
    }
    return test_finish();
}
