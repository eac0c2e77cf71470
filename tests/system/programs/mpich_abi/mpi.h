// The part of MPICH's ABI that the GPU tests use, for hosts that have no MPICH to take it from.
#ifndef MPICH_ABI_H
#define MPICH_ABI_H

typedef int MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Info, MPI_Op, MPI_Request, MPIX_Stream;

typedef struct {
    int hidden[2], MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;

enum {
    MPI_COMM_WORLD = 0x44000000,
    MPI_COMM_SELF = 0x44000001,
    MPI_INT = 0x4c000405,
    MPIX_BFLOAT16 = 0x4c00024c,
    MPI_MAX = 0x58000001,
    MPI_MIN = 0x58000002,
    MPI_SUM = 0x58000003,
    MPI_PROD = 0x58000004,
    MPI_LAND = 0x58000005,
    MPI_LOR = 0x58000007,
    MPI_LXOR = 0x58000009,
    MPI_MINLOC = 0x5800000b,
    MPI_REQUEST_NULL = 0x2c000000,
    MPI_ERRORS_RETURN = 0x54000001,
    MPI_PROC_NULL = -1,
    MPI_ANY_SOURCE = -2,
    MPI_ANY_TAG = -1,
    MPI_SUCCESS = 0,
    MPI_ERR_RANK = 6,
    MPI_ERR_OP = 9,
    MPI_ERR_OTHER = 15,
    MPI_ERR_REQUEST = 19,
    MPI_ERR_UNSUPPORTED_OPERATION = 44,
};

#define MPI_IN_PLACE ((void *)-1)
#define MPI_STATUS_IGNORE ((MPI_Status *)1)

int MPI_Init(int *, char ***);
int MPI_Initialized(int *);
int MPI_Finalize(void);
int MPI_Error_class(int, int *);
int MPI_Comm_rank(MPI_Comm, int *);
int MPI_Comm_size(MPI_Comm, int *);
int MPI_Comm_free(MPI_Comm *);
int MPI_Comm_set_errhandler(MPI_Comm, MPI_Errhandler);
int MPI_Info_create(MPI_Info *);
int MPI_Info_set(MPI_Info, const char *, const char *);
int MPI_Info_free(MPI_Info *);
int MPI_Type_vector(int, int, int, MPI_Datatype, MPI_Datatype *);
int MPI_Type_indexed(int, const int[], const int[], MPI_Datatype, MPI_Datatype *);
int MPI_Type_commit(MPI_Datatype *);
int MPI_Type_free(MPI_Datatype *);
int MPI_Get_count(const MPI_Status *, MPI_Datatype, int *);
int MPI_Irecv(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
int MPI_Send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
int MPI_Wait(MPI_Request *, MPI_Status *);
int MPI_Request_free(MPI_Request *);
int MPI_Reduce_local(const void *, void *, int, MPI_Datatype, MPI_Op);
int MPI_Barrier(MPI_Comm);
int MPI_Allreduce(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

int MPIX_Info_set_hex(MPI_Info, const char *, const void *, int);
int MPIX_Stream_create(MPI_Info, MPIX_Stream *);
int MPIX_Stream_free(MPIX_Stream *);
int MPIX_Stream_comm_create(MPI_Comm, MPIX_Stream, MPI_Comm *);
int MPIX_Send_enqueue(const void *, int, MPI_Datatype, int, int, MPI_Comm);
int MPIX_Recv_enqueue(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);
int MPIX_Isend_enqueue(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
int MPIX_Irecv_enqueue(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
int MPIX_Wait_enqueue(MPI_Request *, MPI_Status *);
int MPIX_Waitall_enqueue(int, MPI_Request[], MPI_Status *);
int MPIX_Allreduce_enqueue(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

#endif
