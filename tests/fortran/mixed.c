// The C half of mixed.f90.
#include "../mpi/check.h"

// Returns the address that it leaves in the attribute.
MPI_Aint work_in_c(MPI_Fint fortran_comm, int key, MPI_Fint op, const MPI_Fint *fortran_status,
                   const MPI_Fint *ignored) {
    static int kept;
    MPI_Comm comm = MPI_Comm_f2c(fortran_comm);
    CHECK(comm == MPI_COMM_SELF && MPI_Comm_c2f(comm) == fortran_comm);
    CHECK(ignored == MPI_F_STATUS_IGNORE);

    MPI_Status status;
    int count;
    MPI_Status_f2c(fortran_status, &status);
    MPI_Get_count(&status, MPI_INTEGER, &count);
    CHECK(status.MPI_TAG == 9 && count == 2);

    int three = 3, total = 10;
    MPI_Reduce_local(&three, &total, 1, MPI_INTEGER, MPI_Op_f2c(op));
    CHECK(total == 7);
    CHECK(MPI_Send(&total, 1, MPI_INT, 5, 0, comm) != MPI_SUCCESS);

    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    CHECK(found && *value == 55);
    MPI_Comm_set_attr(comm, key, &kept);
    return (MPI_Aint)&kept;
}
