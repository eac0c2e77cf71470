// name_service publish NAME PORT    leaves the name behind, as a job that crashes would
// name_service lookup NAME          prints the port
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Init(NULL, NULL);
    if (argc == 4) {
        MPI_Publish_name(argv[2], MPI_INFO_NULL, argv[3]);
        _exit(0);
    }
    MPI_Lookup_name(argv[2], MPI_INFO_NULL, port);
    puts(port);
    return MPI_Finalize();
}
