// Group constructors, queries and their errors.
// @ranks 6
// @on shm
#include "../comm/members.h"

static void constructors(MPI_Group world) {
    MPI_Group a = group_of((Members){3, {4, 1, 2}}), b = group_of((Members){3, {5, 2, 4}}), made;
    MPI_Group_union(a, b, &made);
    check_group(made, (Members){4, {4, 1, 2, 5}});
    MPI_Group_intersection(a, b, &made);
    check_group(made, (Members){2, {4, 2}});
    MPI_Group_difference(b, a, &made);
    check_group(made, (Members){1, {5}});
    MPI_Group_excl(world, 2, (int[]){3, 0}, &made);
    check_group(made, (Members){4, {1, 2, 4, 5}});
    MPI_Group_range_incl(world, 2, (int[][3]){{5, 0, -2}, {0, 2, 2}}, &made);
    check_group(made, (Members){5, {5, 3, 1, 0, 2}});
    MPI_Group_range_excl(world, 1, (int[][3]){{1, 4, 3}}, &made);
    check_group(made, (Members){4, {0, 2, 3, 5}});

    MPI_Group_difference(a, world, &made);
    CHECK(made == MPI_GROUP_EMPTY);
    MPI_Group_free(&made);
    CHECK(made == MPI_GROUP_NULL);
    MPI_Group_free(&a);
    MPI_Group_free(&b);
}

static void queries(MPI_Group world) {
    MPI_Group pair = group_of((Members){2, {3, 0}}), swapped = group_of((Members){2, {0, 3}});
    int value, ranks[4];
    MPI_Group_size(pair, &value);
    CHECK_EQ(value, 2);
    MPI_Group_size(MPI_GROUP_EMPTY, &value);
    CHECK_EQ(value, 0);
    MPI_Group_rank(pair, &value);
    CHECK_EQ(value, world_rank == 3 ? 0 : world_rank == 0 ? 1 : MPI_UNDEFINED);
    MPI_Group_translate_ranks(world, 4, (int[]){0, 1, MPI_PROC_NULL, 3}, pair, ranks);
    CHECK(memcmp(ranks, (int[]){1, MPI_UNDEFINED, MPI_PROC_NULL, 0}, sizeof ranks) == 0);
    MPI_Group_compare(pair, swapped, &value);
    CHECK_EQ(value, MPI_SIMILAR);
    MPI_Group_compare(pair, world, &value);
    CHECK_EQ(value, MPI_UNEQUAL);
    MPI_Group_free(&pair);
    MPI_Group_free(&swapped);
}

static void errors(MPI_Group world) {
    MPI_Group made;
    int value;
    return_errors();
    CHECK_ERROR(MPI_Group_size(MPI_GROUP_NULL, &value), MPI_ERR_GROUP);
    CHECK_ERROR(MPI_Group_incl(world, 1, (int[]){6}, &made), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_excl(world, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_incl(world, -1, &value, &made), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_incl(world, 1, NULL, &made), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 5, 0}}, &made), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_translate_ranks(world, 1, (int[]){6}, world, &value), MPI_ERR_RANK);
}

int main(void) {
    MPI_Group world;
    test_start();
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    constructors(world);
    queries(world);
    errors(world);
    MPI_Group_free(&world);
    return test_finish();
}
