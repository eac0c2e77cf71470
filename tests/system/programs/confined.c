// Prints whether MPI finds this rank confined to one hardware thread.
#include "../../mpi/check.h"

int main(void) {
    MPI_Info resources;
    char value[8];
    int length = sizeof value, is_set;
    test_start();
    MPI_Get_hw_resource_info(&resources);
    MPI_Info_get_string(resources, "weft://PU", &length, value, &is_set);
    CHECK(is_set);
    printf("confined: %s\n", value);
    MPI_Info_free(&resources);
    return test_finish();
}
