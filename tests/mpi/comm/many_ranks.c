// Above 64 ranks, splits and distributed graphs gather nothing from all ranks, and are still right.
// @ranks 67
// @on shm mixed
#include "../check.h"

typedef int (*Rule)(int rank);

static int zero(int rank) { return 0 * rank; }
static int itself(int rank) { return rank; }
static int backwards(int rank) { return -rank; }
static int row(int rank) { return rank / 8; }
static int column(int rank) { return rank % 8; }
static int plane(int rank) { return rank / 4 % 3; }
static int scattered(int rank) { return (int)(pattern_word(rank, 1) % 5); }
static int extreme(int rank) { return rank % 3 ? (int)pattern_word(rank, 2) : -2147483647 - 1; }
static int few(int rank) { return rank % 29 ? MPI_UNDEFINED : 2147483647; }

static void check_split(Rule colour, Rule key) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, colour(world_rank), key(world_rank), &part);
    CHECK_EQ(part == MPI_COMM_NULL, colour(world_rank) == MPI_UNDEFINED);
    if (part == MPI_COMM_NULL) return;
    int size, expected_size = 0, members[world_size];
    MPI_Comm_size(part, &size);
    MPI_Allgather(&world_rank, 1, MPI_INT, members, 1, MPI_INT, part);
    for (int rank = 0; rank < world_size; rank++)
        expected_size += colour(rank) == colour(world_rank);
    CHECK_EQ(size, expected_size);
    for (int i = 0; i < size; i++) CHECK_EQ(colour(members[i]), colour(world_rank));
    for (int i = 1; i < size; i++) {
        int a = members[i - 1], b = members[i];
        CHECK(key(a) < key(b) || (key(a) == key(b) && a < b));
    }
    MPI_Comm_free(&part);
}

// One rank names a ring with many edges between neighbours, and each names an edge to rank 0.
static void check_graph(void) {
    enum { REPEATS = 100 };
    int namer = world_size / 2, count = world_rank == namer ? world_size : 0, edges = 0;
    int sources[world_size + 1], degrees[world_size + 1];
    int targets[world_size * REPEATS + 1], weights[world_size * REPEATS + 1];
    for (int rank = 0; rank < count; rank++) {
        sources[rank] = rank, degrees[rank] = REPEATS;
        for (int i = 0; i < REPEATS; i++)
            targets[edges] = (rank + 1) % world_size, weights[edges++] = i;
    }
    sources[count] = world_rank, degrees[count] = 1, targets[edges] = 0, weights[edges] = REPEATS;
    MPI_Comm graph;
    MPI_Dist_graph_create(MPI_COMM_WORLD, count + 1, sources, degrees, targets, weights,
                          MPI_INFO_NULL, 0, &graph);
    int in, out, weighted;
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK_EQ(in, REPEATS + (world_rank == 0 ? world_size : 0));
    CHECK_EQ(out, REPEATS + 1);
    int from[in], in_weights[in], to[out], out_weights[out], sent[out], got[in];
    MPI_Dist_graph_neighbors(graph, in, from, in_weights, out, to, out_weights);
    for (int i = 0; i < out; i++) sent[i] = world_rank * 1000 + out_weights[i];
    MPI_Neighbor_alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, graph);
    for (int i = 0; i < in; i++) CHECK_EQ(got[i], from[i] * 1000 + in_weights[i]);
    MPI_Comm_free(&graph);
}

int main(void) {
    test_start();
    Rule colours[] = {zero, itself, row, column, plane, scattered, few};
    Rule keys[] = {zero, backwards, column, extreme};
    for (int colour = 0; colour < LENGTH(colours); colour++)
        for (int key = 0; key < LENGTH(keys); key++) check_split(colours[colour], keys[key]);
    check_graph();
    return test_finish();
}
