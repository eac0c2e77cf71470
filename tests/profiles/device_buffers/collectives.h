// Which parts of a collective's buffers count on this rank.
#include "calls.h"

// How many blocks a rank sends and receives. Both are 0 if the communicator is not valid.
struct shape {
    int sent, received;
    int rank, size;
    bool is_inter;
};

static struct shape among_all(MPI_Comm comm) {
    struct shape shape = {0};
    int is_inter;
    if (!is_moving || comm == MPI_COMM_NULL || PMPI_Comm_test_inter(comm, &is_inter)) return shape;
    PMPI_Comm_rank(comm, &shape.rank);
    PMPI_Comm_size(comm, &shape.size);
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &shape.sent);
    shape.received = shape.sent;
    shape.is_inter = is_inter;
    return shape;
}

static struct shape among_neighbors(MPI_Comm comm) {
    struct shape shape = among_all(comm);
    int kind = MPI_UNDEFINED, neighbors = 0, is_weighted;
    if (shape.size) PMPI_Topo_test(comm, &kind);
    if (kind == MPI_CART) PMPI_Cartdim_get(comm, &neighbors);
    if (kind == MPI_GRAPH) PMPI_Graph_neighbors_count(comm, shape.rank, &neighbors);
    shape.sent = shape.received = kind == MPI_CART ? 2 * neighbors : neighbors;
    if (kind == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &shape.received, &shape.sent, &is_weighted);
    return shape;
}

static bool is_root(struct shape shape, int root) {
    return shape.size && root == (shape.is_inter ? MPI_ROOT : shape.rank);
}

// Whether a rank has a block of its own in a rooted operation.
static bool is_member(struct shape shape, int root) { return shape.size && root >= 0; }

// An array of counts or displacements, of either width.
struct numbers {
    const void *array;
    size_t width;
};

#define NUMBERS(array) ((struct numbers){array, sizeof *(array)})

static MPI_Count number(struct numbers numbers, int index) {
    return numbers.width == sizeof(int) ? ((const int *)numbers.array)[index]
                                        : ((const MPI_Count *)numbers.array)[index];
}

static MPI_Count total(struct numbers counts, int blocks) {
    MPI_Count sum = counts.array ? 0 : -1;
    for (int i = 0; counts.array && i < blocks; i++) sum += number(counts, i);
    return sum;
}

// With `types`, displacements are in bytes. Without, they are in elements of `type`.
static void *move_blocks(struct call *call, const void *host, enum use use, int blocks,
                         struct numbers counts, struct numbers displacements, MPI_Datatype type,
                         const MPI_Datatype *types) {
    MPI_Count bound, unit = 1;
    if (!blocks || host == MPI_IN_PLACE || !counts.array || !displacements.array)
        return (void *)host;
    if (!types && (type == MPI_DATATYPE_NULL || PMPI_Type_get_extent_c(type, &bound, &unit)))
        return (void *)host;
    struct piece *pieces = allocate(blocks * sizeof *pieces);
    for (int i = 0; i < blocks; i++)
        pieces[i] = (struct piece){number(displacements, i) * unit, number(counts, i),
                                   types ? types[i] : type};
    void *moved = move_pieces(call, host, use, pieces, blocks);
    free(pieces);
    return moved;
}
