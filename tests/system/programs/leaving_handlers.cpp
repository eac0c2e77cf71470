// Error handlers that revoke, and then leave by an exception or by longjmp, as Fenix's do.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <mpi-ext.h>

#if !OMPI_HAVE_MPI_EXT_FTMPI || !OMPI_HAVE_MPIX_COMM_ACK_FAILED || !OMPI_HAVE_MPIX_COMM_GET_FAILED
#error "mpi-ext.h does not announce fault tolerance"
#endif

static std::jmp_buf restart;
static MPI_Comm comm;
static bool throws = true;

static void handle(MPI_Comm *broken, int *code, ...) {
    if (*code != MPI_ERR_PROC_FAILED && *code != MPI_ERR_REVOKED) MPI_Abort(*broken, *code);
    MPIX_Comm_revoke(*broken);
    MPI_Comm old = comm;
    MPIX_Comm_shrink(old, &comm);
    MPI_Comm_free(&old);
    if (throws) throw *code;
    std::longjmp(restart, 1);
}

// The last rank dies, and the call does not return.
static void lose_a_rank(bool waits_for_all) {
    int rank, size, flag = 1;
    MPI_Request request;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPIX_Comm_agree(comm, &flag);
    if (rank == size - 1) {
        for (int i = 0; i < rank; i++) MPI_Recv(NULL, 0, MPI_INT, i, 0, comm, MPI_STATUS_IGNORE);
        std::raise(SIGKILL);
    }
    MPI_Send(NULL, 0, MPI_INT, size - 1, 0, comm);
    if (waits_for_all) {
        MPI_Irecv(NULL, 0, MPI_INT, size - 1, 0, comm, &request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    } else {
        MPI_Barrier(comm);
    }
    MPI_Abort(comm, 1);
}

int main(int argc, char **) {
    MPI_Errhandler handler;
    int level, sum = 1, *is_tolerant, flag;
    MPI_Init_thread(NULL, NULL, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_tolerant, &flag);
    if (!flag || !*is_tolerant) return 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(handle, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    for (int round = 0; round < 2; round++) try {
            lose_a_rank(round);
        } catch (int) {
        }
    throws = false;
    if (!setjmp(restart)) lose_a_rank(true);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    std::printf("%d ranks are left\n", sum);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
