// Two jobs connect, and exchange checked data.
//   two_jobs accept | connect    by a published name
//   two_jobs spawn HOSTS         by spawning two ranks there
#include "../../mpi/dynamic/partners.h"

#include <unistd.h>

int main(int argc, char **argv) {
    test_start();
    char port[MPI_MAX_PORT_NAME], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm inter = parent_comm(), world = MPI_COMM_WORLD;
    const char *role = argc > 1 ? argv[1] : "child";
    int side = 1, length, remote_size;
    if (strcmp(role, "spawn") == 0) {
        side = 0;
        MPI_Comm_spawn(argv[0], NULL, 2, info_of("host", argv[2]), 0, world, &inter,
                       MPI_ERRCODES_IGNORE);
    } else if (strcmp(role, "accept") == 0) {
        side = 0;
        if (world_rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("two_jobs", MPI_INFO_NULL, port);
        }
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, world, &inter);
    } else if (strcmp(role, "connect") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        for (int tries = 0; MPI_Lookup_name("two_jobs", MPI_INFO_NULL, port) != 0; tries++) {
            CHECK(tries < 600);
            usleep(100000);
        }
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, world, &inter);
    }
    MPI_Comm_remote_size(inter, &remote_size);
    trade_with_all(inter, side, remote_size);
    MPI_Comm_disconnect(&inter);
    MPI_Get_processor_name(host, &length);
    printf("%s %d on %s reached %d\n", role, world_rank, host, remote_size);
    return MPI_Finalize();
}
