// Has Weft print a name: `odd_names file NAME` fails to open it, and `odd_names comm NAME`
// deadlocks on a communicator that has it.
#include "../../mpi/check.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 3);
    test_start();
    if (!strcmp(argv[1], "file")) {
        MPI_File file;
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
        MPI_File_open(MPI_COMM_WORLD, argv[2], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    } else {
        MPI_Comm_set_name(MPI_COMM_WORLD, argv[2]);
        MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return test_finish();
}
