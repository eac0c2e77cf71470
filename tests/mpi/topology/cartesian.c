// A grid of 2 x 3, periodic in the second dimension, with one rank left over.
// @ranks 7
#include "../comm/members.h"

static void queries(MPI_Comm grid) {
    int row = world_rank / 3, column = world_rank % 3;
    int value, dims[2], periods[2], coords[2], source, dest;
    MPI_Topo_test(grid, &value);
    CHECK_EQ(value, MPI_CART);
    MPI_Cartdim_get(grid, &value);
    CHECK_EQ(value, 2);
    MPI_Cart_get(grid, 2, dims, periods, coords);
    CHECK(dims[0] == 2 && dims[1] == 3 && periods[0] == 0 && periods[1] == 1);
    CHECK(coords[0] == row && coords[1] == column);
    MPI_Cart_coords(grid, 5, 2, coords);
    CHECK(coords[0] == 1 && coords[1] == 2);
    MPI_Cart_rank(grid, (int[]){1, -2}, &value);
    CHECK_EQ(value, 4);
    MPI_Cart_shift(grid, 0, 1, &source, &dest);
    CHECK_EQ(source, row == 0 ? MPI_PROC_NULL : column);
    CHECK_EQ(dest, row == 0 ? 3 + column : MPI_PROC_NULL);
    MPI_Cart_shift(grid, 1, -4, &source, &dest);
    CHECK_EQ(source, 3 * row + (column + 1) % 3);
    CHECK_EQ(dest, 3 * row + (column + 2) % 3);
}

static void slices(MPI_Comm grid) {
    MPI_Comm slice;
    int first = world_rank / 3 * 3, len, periodic, coordinate;
    MPI_Cart_sub(grid, (int[]){0, 1}, &slice);
    check_intra(slice, stepping(first, 1, first + 3));
    MPI_Cart_get(slice, 1, &len, &periodic, &coordinate);
    CHECK(len == 3 && periodic && coordinate == world_rank % 3);
    MPI_Comm_free(&slice);
    MPI_Cart_sub(grid, (int[]){1, 0}, &slice);
    check_intra(slice, stepping(world_rank % 3, 3, 6));
    MPI_Comm_free(&slice);
}

static void errors(MPI_Comm grid) {
    int value, pair[2];
    CHECK_ERROR(MPI_Cart_rank(grid, (int[]){2, 0}, &value), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Cart_coords(grid, 6, 2, pair), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Cart_coords(grid, 0, 1, pair), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Cart_shift(grid, 2, 1, &pair[0], &pair[1]), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Graphdims_get(grid, &pair[0], &pair[1]), MPI_ERR_TOPOLOGY);
}

int main(void) {
    MPI_Comm grid = MPI_COMM_SELF, copy;
    int dims[2] = {0, 0}, periods[2] = {0, 7}, value;
    test_start();
    return_errors();
    MPI_Dims_create(72, 2, dims);
    CHECK(dims[0] == 9 && dims[1] == 8);
    CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid), MPI_ERR_ARG);
    CHECK(grid == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Cartdim_get(MPI_COMM_WORLD, &value), MPI_ERR_TOPOLOGY);
    CHECK_ERROR(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    MPI_Topo_test(MPI_COMM_WORLD, &value);
    CHECK_EQ(value, MPI_UNDEFINED);

    MPI_Cart_map(MPI_COMM_WORLD, 2, (int[]){2, 3}, periods, &value);
    CHECK_EQ(value, world_rank < 6 ? world_rank : MPI_UNDEFINED);
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 3}, periods, 0, &grid);
    CHECK_EQ(grid == MPI_COMM_NULL, world_rank == 6);
    if (grid != MPI_COMM_NULL) {
        MPI_Comm_dup(grid, &copy);
        MPI_Comm_free(&grid);
        check_intra(copy, stepping(0, 1, 6));
        queries(copy);
        slices(copy);
        errors(copy);
        MPI_Comm_free(&copy);
    }

    MPI_Cart_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &grid);
    CHECK_EQ(grid == MPI_COMM_NULL, world_rank != 0);
    if (grid != MPI_COMM_NULL) {
        MPI_Cart_rank(grid, NULL, &value);
        CHECK_EQ(value, 0);
        MPI_Comm_free(&grid);
    }
    return test_finish();
}
