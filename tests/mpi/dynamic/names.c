// A published name is seen by every rank until it is withdrawn.
// @ranks singleton 3
// @on shm
#include "../check.h"

int main(void) {
    test_start();
    return_errors();
    const char *service = "ocean model = 1/2\n", *port = "any text; 100%";
    char found[MPI_MAX_PORT_NAME];
    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);

    CHECK_ERROR(MPI_Publish_name(service, MPI_INFO_NULL, "other"), MPI_ERR_SERVICE);
    CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, "other"), MPI_ERR_SERVICE);
    CHECK_EQ(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_SUCCESS);
    CHECK_STR(found, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);

    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_ERROR(MPI_Publish_name(NULL, MPI_INFO_NULL, port), MPI_ERR_ARG);
    return test_finish();
}
