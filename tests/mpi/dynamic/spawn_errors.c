// A spawn that cannot start fails at every parent, and the job goes on.
// @ranks 2
// @on shm
#include "partners.h"

int main(int argc, char **argv) {
    (void)argc;
    test_start();
    CHECK(parent_comm() == MPI_COMM_NULL);
    return_errors();
    MPI_Comm inter = MPI_COMM_WORLD, world = MPI_COMM_WORLD;
    MPI_Info none = MPI_INFO_NULL, nowhere = info_of("wdir", "/no/such/folder");
    int codes[2] = {0, 0};
    CHECK_ERROR(MPI_Comm_spawn("no-such-program", NULL, 2, none, 0, world, &inter, codes),
                MPI_ERR_SPAWN);
    CHECK(inter == MPI_COMM_NULL);
    if (world_rank == 0) CHECK_ERROR(codes[1], MPI_ERR_SPAWN);
    CHECK_ERROR(MPI_Comm_spawn(argv[0], NULL, 1, nowhere, 1, world, &inter, codes), MPI_ERR_SPAWN);
    CHECK_ERROR(MPI_Comm_spawn(argv[0], NULL, 0, none, 0, world, &inter, codes), MPI_ERR_SPAWN);
    CHECK_ERROR(MPI_Comm_spawn(argv[0], NULL, -1, none, 0, world, &inter, codes), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_spawn(NULL, NULL, 1, none, 0, world, &inter, codes), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_spawn(argv[0], NULL, 1, none, 2, world, &inter, codes), MPI_ERR_ROOT);

    char *programs[] = {argv[0], "no-such-program"};
    int counts[] = {1, 1};
    MPI_Info infos[] = {none, none};
    CHECK_ERROR(MPI_Comm_spawn_multiple(2, programs, NULL, counts, infos, 0, world, &inter, codes),
                MPI_ERR_SPAWN);
    CHECK_ERROR(MPI_Comm_disconnect(&world), MPI_ERR_COMM);
    return test_finish();
}
