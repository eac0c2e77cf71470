// Solves Poisson's equation on the unit square by Jacobi iteration, on a grid of ranks.
//
//   mpicc -O2 -o halo halo.c -lm
//   mpirun -n 4 ./halo 100
//
// The argument is the number of interior points along a side. The exact solution is
// sin(pi x) sin(pi y), and the result does not depend on the number of ranks.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double TOLERANCE = 1e-10;

// This rank's part of the square. Each array has a halo of one point around it.
typedef struct {
    MPI_Comm grid;
    MPI_Datatype column;
    int rows, columns, north, south, west, east;
} Block;

static size_t at(const Block *block, int i, int j) { return (size_t)i * (block->columns + 2) + j; }

static double *new_array(const Block *block) {
    double *array = calloc(at(block, block->rows + 2, 0), sizeof *array);
    if (!array) {
        perror("halo");
        exit(1);
    }
    return array;
}

static void exchange_halos(const Block *b, double *u) {
    int rows = b->rows, columns = b->columns;
    MPI_Request requests[8];
    MPI_Irecv(u + at(b, 0, 1), columns, MPI_DOUBLE, b->north, 0, b->grid, &requests[0]);
    MPI_Irecv(u + at(b, rows + 1, 1), columns, MPI_DOUBLE, b->south, 0, b->grid, &requests[1]);
    MPI_Irecv(u + at(b, 1, 0), 1, b->column, b->west, 0, b->grid, &requests[2]);
    MPI_Irecv(u + at(b, 1, columns + 1), 1, b->column, b->east, 0, b->grid, &requests[3]);
    MPI_Isend(u + at(b, 1, 1), columns, MPI_DOUBLE, b->north, 0, b->grid, &requests[4]);
    MPI_Isend(u + at(b, rows, 1), columns, MPI_DOUBLE, b->south, 0, b->grid, &requests[5]);
    MPI_Isend(u + at(b, 1, 1), 1, b->column, b->west, 0, b->grid, &requests[6]);
    MPI_Isend(u + at(b, 1, columns), 1, b->column, b->east, 0, b->grid, &requests[7]);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
}

// The largest difference between two arrays, over all ranks.
static double distance(const Block *b, const double *one, const double *other) {
    double largest = 0;
    for (int i = 1; i <= b->rows; i++)
        for (int j = 1; j <= b->columns; j++)
            largest = fmax(largest, fabs(one[at(b, i, j)] - other[at(b, i, j)]));
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, b->grid);
    return largest;
}

int main(int argc, char **argv) {
    Block block, *b = &block;
    int ranks, rank, dims[2] = {0, 0}, periods[2] = {0, 0}, place[2], first[2], lens[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &b->grid);
    MPI_Comm_rank(b->grid, &rank);
    MPI_Cart_coords(b->grid, rank, 2, place);
    MPI_Cart_shift(b->grid, 0, 1, &b->north, &b->south);
    MPI_Cart_shift(b->grid, 1, 1, &b->west, &b->east);

    int side = argc > 1 ? atoi(argv[1]) : 100;
    if (side < dims[0]) {
        if (rank == 0) fprintf(stderr, "usage: halo [N], with N at least %d\n", dims[0]);
        MPI_Finalize();
        return 2;
    }
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = place[axis] * side / dims[axis];
        lens[axis] = (place[axis] + 1) * side / dims[axis] - first[axis];
    }
    b->rows = lens[0];
    b->columns = lens[1];
    MPI_Type_vector(b->rows, 1, b->columns + 2, MPI_DOUBLE, &b->column);
    MPI_Type_commit(&b->column);

    double step = acos(-1) / (side + 1);
    double *u = new_array(b), *next = new_array(b), *exact = new_array(b);
    for (int i = 1; i <= b->rows; i++)
        for (int j = 1; j <= b->columns; j++)
            exact[at(b, i, j)] = sin(step * (first[0] + i)) * sin(step * (first[1] + j));

    int iterations = 0;
    do {
        exchange_halos(b, u);
        for (int i = 1; i <= b->rows; i++)
            for (int j = 1; j <= b->columns; j++) {
                double around = u[at(b, i - 1, j)] + u[at(b, i + 1, j)] + u[at(b, i, j - 1)] +
                                u[at(b, i, j + 1)];
                next[at(b, i, j)] = (around + 2 * step * step * exact[at(b, i, j)]) / 4;
            }
        double *old = u;
        u = next;
        next = old;
        iterations++;
    } while (distance(b, u, next) > TOLERANCE);

    double error = distance(b, u, exact);
    if (rank == 0) printf("%d iterations, error %.2e\n", iterations, error);
    free(u);
    free(next);
    free(exact);
    MPI_Type_free(&b->column);
    MPI_Comm_free(&b->grid);
    MPI_Finalize();
    return 0;
}
