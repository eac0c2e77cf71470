// Describes each handle in handles.h, which has lines such as `Comm(MPI_COMM_WORLD)`.
#include "../../mpi/check.h"

#define HANDLE(kind, name, handle)                                                                 \
    printf("%s is %d in Fortran\n", name, (int)MPI_##kind##_c2f(handle));                          \
    CHECK(MPI_##kind##_f2c(MPI_##kind##_c2f(handle)) == (handle));
#define Comm(handle) HANDLE(Comm, #handle, handle)
#define Errhandler(handle) HANDLE(Errhandler, #handle, handle)
#define File(handle) HANDLE(File, #handle, handle)
#define Group(handle) HANDLE(Group, #handle, handle)
#define Info(handle) HANDLE(Info, #handle, handle)
#define Message(handle) HANDLE(Message, #handle, handle)
#define Op(handle) HANDLE(Op, #handle, handle) describe_op(handle);
#define Request(handle) HANDLE(Request, #handle, handle)
#define Session(handle) HANDLE(Session, #handle, handle)
#define Win(handle) HANDLE(Win, #handle, handle)
#define Datatype(handle) HANDLE(Type, #handle, handle) describe_datatype(handle);

static void describe_datatype(MPI_Datatype datatype) {
    int size;
    MPI_Aint lower_bound, extent;
    if (datatype == MPI_DATATYPE_NULL) return;
    MPI_Type_size(datatype, &size);
    MPI_Type_get_extent(datatype, &lower_bound, &extent);
    printf("  size %d, extent %ld\n", size, (long)extent);
}

static void describe_op(MPI_Op op) {
    int in[] = {6, 0, 0, 5}, inout[] = {3, 1, 7, 2};
    if (op == MPI_OP_NULL || op == MPI_REPLACE || op == MPI_NO_OP) return;
    int is_located = op == MPI_MINLOC || op == MPI_MAXLOC;
    MPI_Reduce_local(in, inout, is_located ? 2 : 4, is_located ? MPI_2INT : MPI_INT, op);
    printf("  gives %d %d %d %d\n", inout[0], inout[1], inout[2], inout[3]);
}

static void describe_status(void) {
    MPI_Status status = {0};
    MPI_Fint fields[sizeof status / sizeof(MPI_Fint)];
    status.MPI_SOURCE = 11, status.MPI_TAG = 12, status.MPI_ERROR = 13;
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000021);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_c2f(&status, fields);
    for (int i = 0; i < LENGTH(fields); i++) printf("status field %d is %d\n", i, fields[i]);
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    test_start();
    MPI_Get_library_version(version, &length);
    printf("on %.*s\n", (int)strcspn(version, "\n"), version);
#include "handles.h"
    describe_status();
    return test_finish();
}
