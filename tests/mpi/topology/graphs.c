// Graph and distributed graph topologies.
// @ranks 4
#include "../comm/members.h"

static void whole_graph(void) {
    int index[3] = {3, 3, 5}, edges[5] = {2, 2, 0, 0, 0}, got_index[3], got[5], nodes, count;
    MPI_Comm graph;
    MPI_Graph_map(MPI_COMM_WORLD, 3, index, edges, &count);
    CHECK_EQ(count, world_rank < 3 ? world_rank : MPI_UNDEFINED);
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 1, index, edges, 0, &graph), MPI_ERR_ARG);
    MPI_Graph_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &graph);
    CHECK(graph == MPI_COMM_NULL);
    MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, world_rank == 3);
    if (graph == MPI_COMM_NULL) return;

    check_intra(graph, stepping(0, 1, 3));
    MPI_Topo_test(graph, &count);
    CHECK_EQ(count, MPI_GRAPH);
    MPI_Graphdims_get(graph, &nodes, &count);
    CHECK(nodes == 3 && count == 5);
    MPI_Graph_get(graph, 3, 5, got_index, got);
    CHECK(memcmp(got_index, index, sizeof index) == 0 && memcmp(got, edges, sizeof edges) == 0);
    MPI_Graph_neighbors_count(graph, 1, &count);
    CHECK_EQ(count, 0);
    MPI_Graph_neighbors(graph, 2, 5, got);
    CHECK(got[0] == 0 && got[1] == 0 && got[2] == edges[2]);
    CHECK_ERROR(MPI_Graph_neighbors_count(graph, 3, &count), MPI_ERR_RANK);
    MPI_Comm_free(&graph);
}

static void check_degrees(MPI_Comm graph, int in, int out, int weighted) {
    int got[3];
    MPI_Topo_test(graph, &got[0]);
    CHECK_EQ(got[0], MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &got[0], &got[1], &got[2]);
    CHECK(got[0] == in && got[1] == out && got[2] == weighted);
    check_intra(graph, everyone());
}

// Rank 0 hears from the others, in an order of its own.
static void adjacent(void) {
    MPI_Comm graph;
    int hub = world_rank == 0, sources[3] = {3, 1, 2}, weights[3] = {30, 10, 20};
    int zero = 0, weight = 10 * world_rank, got[3] = {-1, -1, -1}, got_weights[3], dest = -1;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, hub ? 3 : 0, sources,
                                   hub ? weights : MPI_WEIGHTS_EMPTY, !hub, &zero, &weight,
                                   MPI_INFO_NULL, 0, &graph);
    check_degrees(graph, hub ? 3 : 0, !hub, 1);
    MPI_Dist_graph_neighbors(graph, 2, got, got_weights, 1, &dest, &zero);
    if (hub) CHECK(got[0] == 3 && got[1] == 1 && got[2] == -1 && got_weights[1] == 10);
    else CHECK(dest == 0 && zero == weight);
    MPI_Comm_free(&graph);
    CHECK_ERROR(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, (int[]){4}, weights, 0, sources,
                                               weights, MPI_INFO_NULL, 0, &graph),
                MPI_ERR_RANK);
}

// A ring, in which each rank names an edge that it has no part in.
static void named_by_others(int weighted) {
    MPI_Comm graph;
    int from = (world_rank + 1) % 4, to = (world_rank + 2) % 4, one = 1, weight = 100 + from;
    int source, dest, in_weight = -1, out_weight = -1;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &from, &one, &to, weighted ? &weight : MPI_UNWEIGHTED,
                          MPI_INFO_NULL, 0, &graph);
    check_degrees(graph, 1, 1, weighted);
    MPI_Dist_graph_neighbors(graph, 1, &source, &in_weight, 1, &dest, &out_weight);
    CHECK(source == (world_rank + 3) % 4 && dest == (world_rank + 1) % 4);
    CHECK_EQ(in_weight, weighted ? 100 + source : -1);
    CHECK_EQ(out_weight, weighted ? 100 + world_rank : -1);
    CHECK_EQ(MPI_Dist_graph_neighbors(graph, 1, &source, MPI_UNWEIGHTED, 1, &dest, MPI_UNWEIGHTED),
             MPI_SUCCESS);
    MPI_Comm_free(&graph);
}

int main(void) {
    test_start();
    return_errors();
    whole_graph();
    adjacent();
    named_by_others(0);
    named_by_others(1);
    return test_finish();
}
