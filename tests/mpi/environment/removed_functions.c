// Binaries built for MPICH still find the functions that MPI 3.0 removed, and the standard ABI's
// library does not have them.
// @ranks 1
// @on shm
#include "../check.h"

#ifdef MPICH
static void check_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper) {
    MPI_Aint found;
    MPI_Type_lb(type, &found);
    CHECK_EQ(found, lower);
    MPI_Type_ub(type, &found);
    CHECK_EQ(found, upper);
    MPI_Type_extent(type, &found);
    CHECK_EQ(found, upper - lower);
}

static void check_removed(void) {
    MPI_Datatype marked, strided, indexed, members[] = {MPI_LB, MPI_INT, MPI_UB};
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6}, members, &marked);
    check_bounds(marked, -3, 6);
    MPI_Type_hvector(2, 1, 20, marked, &strided);
    check_bounds(strided, -3, 26);
    MPI_Type_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){8, 16}, MPI_INT, &indexed);
    check_bounds(indexed, 8, 24);

    MPI_Aint address;
    MPI_Address(&address, &address);
    CHECK_EQ(address, (intptr_t)&address);

    MPI_Errhandler handler;
    MPI_Errhandler_set(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Errhandler_get(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
}
#else
extern int MPI_Address(void *location, MPI_Aint *address) __attribute__((weak));

static void check_removed(void) { CHECK(MPI_Address == NULL); }
#endif

int main(void) {
    test_start();
    check_removed();
    return test_finish();
}
