// No rank leaves a communicator's constructor before all have entered it, as under Open MPI and
// MPICH. DOLFINx separates two rounds of wildcard receives with nothing else.
// @ranks 2 5
// @on shm mixed
#include "late.h"

static MPI_Comm made;

#define CHECK_CONSTRUCTOR(call)                                                                    \
    do {                                                                                           \
        CHECK_SYNCHRONIZES(late, call);                                                            \
        if (made != MPI_COMM_NULL) MPI_Comm_free(&made);                                           \
    } while (0)

static void idup_and_wait(MPI_Comm comm) {
    MPI_Request request;
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// These take an intracommunicator or an intercommunicator.
static void from_any(MPI_Comm comm, int late) {
    MPI_Group all, first;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 1, (int[]){0}, &first);
    CHECK_CONSTRUCTOR(MPI_Comm_dup(comm, &made));
    CHECK_CONSTRUCTOR(MPI_Comm_dup_with_info(comm, MPI_INFO_NULL, &made));
    CHECK_CONSTRUCTOR(idup_and_wait(comm));
    CHECK_CONSTRUCTOR(MPI_Comm_create(comm, all, &made));
    CHECK_CONSTRUCTOR(MPI_Comm_create(comm, first, &made));
    CHECK_CONSTRUCTOR(MPI_Comm_split(comm, world_rank ? 0 : MPI_UNDEFINED, 0, &made));
    MPI_Group_free(&first);
    MPI_Group_free(&all);
}

static void from_world(int late) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Group all;
    MPI_Comm_group(world, &all);
    CHECK_CONSTRUCTOR(MPI_Comm_create_group(world, all, 0, &made));
    CHECK_CONSTRUCTOR(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
#if MPI_VERSION >= 4
    CHECK_CONSTRUCTOR(
        MPI_Comm_create_from_group(all, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made));
#endif
    MPI_Group_free(&all);
}

static void topologies(int late) {
    MPI_Comm world = MPI_COMM_WORLD, grid;
    int zero = 0, one = 1, shape[] = {world_size, 1}, periods[] = {0, 0};
    CHECK_CONSTRUCTOR(MPI_Cart_create(world, 1, &one, periods, 0, &made));
    CHECK_CONSTRUCTOR(MPI_Graph_create(world, 1, &one, &zero, 0, &made));
    CHECK_CONSTRUCTOR(MPI_Dist_graph_create_adjacent(world, 1, &world_rank, &one, 1, &world_rank,
                                                     &one, MPI_INFO_NULL, 0, &made));
    CHECK_CONSTRUCTOR(
        MPI_Dist_graph_create(world, 1, &world_rank, &one, &zero, &one, MPI_INFO_NULL, 0, &made));
    CHECK_SYNCHRONIZES(late, MPI_Cart_create(world, 2, shape, periods, 0, &grid));
    CHECK_CONSTRUCTOR(MPI_Cart_sub(grid, (int[]){0, 1}, &made));
    MPI_Comm_free(&grid);
}

static void between_groups(int late) {
    MPI_Comm half, inter;
    int side = world_rank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    CHECK_SYNCHRONIZES(late, MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, 0, &inter));
    CHECK_CONSTRUCTOR(MPI_Intercomm_merge(inter, side, &made));
    from_any(inter, late);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(void) {
    test_start();
    // In a tree of five ranks, rank 3 is the deepest leaf.
    int late = world_size == 5 ? 3 : 1;
    from_any(MPI_COMM_WORLD, late);
    from_world(late);
    topologies(late);
    between_groups(late);
    return test_finish();
}
