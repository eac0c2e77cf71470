// A handler that MPI_COMM_WORLD gets after it was duplicated: the standard leaves the duplicate's
// errors fatal, and MPICH gives them to the new handler. Each ABI does as its programs expect.
// @ranks 1
// @on shm
// @status failure
// @prints MPI_Comm_split: newcomm
#include "errors.h"

int main(void) {
    test_start();
    MPI_Comm early, fatal;
    MPI_Comm_dup(WORLD, &early);
    MPI_Comm_dup(WORLD, &fatal);
    MPI_Comm_set_errhandler(fatal, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
#ifdef MPICH
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    CHECK_ERROR(MPI_Comm_dup(early, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    MPI_Comm_split(fatal, 0, 0, NULL);
#else
    MPI_Comm_split(early, 0, 0, NULL);
#endif
    return test_finish();
}
