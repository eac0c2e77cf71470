# mpirun --initial-errhandler chooses what an error does before the program has chosen.
cat >bad_rank.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(void) {
    char name[100] = "none";
    int size, length = sizeof name, is_set, early = MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Init(NULL, NULL);
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_initial_errhandler", &length, name, &is_set);
    if (early && MPI_Send(NULL, 0, MPI_INT, 9, 0, MPI_COMM_WORLD)) printf("%s returned\n", name);
    return MPI_Finalize();
}
END
mpicc -o bad_rank bad_rank.c
expect '^mpi_errors_return returned' mpirun --initial-errhandler mpi_errors_return -np 1 ./bad_rank
refused 'before MPI_Init' mpirun --initial-errhandler mpi_errors_abort -np 1 ./bad_rank
refused 'mpi_errors_are_fatal' mpirun --initial-errhandler ignore -np 1 ./bad_rank
