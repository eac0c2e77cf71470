// The neighbourhood collectives in every form, on each kind of topology.
// @ranks 1 2 3 6
// @on shm tcp mixed ofi-tcp
#include "blocks.h"

// One end of an edge. Both ends give the edge the same label.
struct edge {
    int peer, label;
};

struct neighbors {
    MPI_Comm comm;
    int sources, destinations;
    struct edge in[MAX_BLOCKS], out[MAX_BLOCKS];
};

// With these sizes, some ranks are each other's neighbours on both sides, and some their own.
static struct neighbors grid(int periodic) {
    struct neighbors n = {.sources = 6, .destinations = 6};
    int dims[] = {0, 1, 0}, periods[] = {periodic, 1, 1};
    MPI_Dims_create(world_size, 3, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 0, &n.comm);
    for (int dimension = 0; dimension < 3; dimension++) {
        int ends[2];
        MPI_Cart_shift(n.comm, dimension, 1, &ends[0], &ends[1]);
        for (int i = 2 * dimension; i < 2 * dimension + 2; i++) {
            n.out[i] = (struct edge){ends[i % 2], i};
            n.in[i] = (struct edge){ends[i % 2], i ^ 1};
        }
    }
    return n;
}

// Rank 0 is joined to every other rank.
static struct neighbors star(void) {
    struct neighbors n = {0};
    int index[MAX_BLOCKS], edges[2 * MAX_BLOCKS] = {0}, leaves = world_size - 1;
    for (int i = 0; i < leaves; i++) edges[i] = i + 1;
    for (int i = 0; i < world_size; i++) index[i] = leaves + i;
    MPI_Graph_create(MPI_COMM_WORLD, world_size, index, edges, 0, &n.comm);
    n.sources = n.destinations = world_rank == 0 ? leaves : 1;
    for (int i = 0; i < n.sources; i++) n.in[i].peer = n.out[i].peer = world_rank == 0 ? i + 1 : 0;
    return n;
}

// Two edges from each rank to every higher one, so the first has no sources.
static struct neighbors uphill(void) {
    struct neighbors n = {.sources = 2 * world_rank};
    n.destinations = 2 * (world_size - 1 - world_rank);
    int sources[MAX_BLOCKS] = {0}, destinations[MAX_BLOCKS] = {0}, weights[MAX_BLOCKS] = {0};
    for (int i = 0; i < n.sources; i++) n.in[i] = (struct edge){sources[i] = i / 2, i % 2};
    for (int i = 0; i < n.destinations; i++)
        n.out[i] = (struct edge){destinations[i] = world_size - 1 - i / 2, i % 2};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, n.sources, sources, weights, n.destinations,
                                   destinations, weights, MPI_INFO_NULL, 0, &n.comm);
    return n;
}

static void check(const struct neighbors *n, int alltoall, enum variety variety, enum form form,
                  int units) {
    static uint64_t seed;
    seed++;
    int sends = alltoall ? n->destinations : 1, sent[MAX_BLOCKS], received[MAX_BLOCKS];
    uint64_t outgoing[MAX_BLOCKS], incoming[MAX_BLOCKS];
    for (int i = 0; i < sends; i++) {
        uint64_t edge = alltoall ? mix(n->out[i].peer, n->out[i].label) : 0;
        outgoing[i] = mix(mix(seed, world_rank), edge);
        sent[i] = variety == EVEN ? units : (int)(outgoing[i] % (units + 1));
    }
    for (int i = 0; i < n->sources; i++) {
        incoming[i] = mix(mix(seed, n->in[i].peer), alltoall ? mix(world_rank, n->in[i].label) : 0);
        received[i] = variety == EVEN ? units : (int)(incoming[i] % (units + 1));
    }
    uint64_t random = mix(seed, world_rank);
    struct blocks send = make_blocks(sends, sent, alltoall ? variety : EVEN, random);
    struct blocks into = make_blocks(n->sources, received, variety, random + 1);
    MPI_Aint send_offsets[MAX_BLOCKS], into_offsets[MAX_BLOCKS];
    for (int i = 0; i < MAX_BLOCKS; i++) {
        send_offsets[i] = send.byte_displacements[i];
        into_offsets[i] = into.byte_displacements[i];
    }
    for (int i = 0; i < sends; i++) fill_block(&send, i, outgoing[i]);
    for (int i = 0; i < n->sources; i++)
        if (n->in[i].peer != MPI_PROC_NULL) expect_block(&into, i, incoming[i]);

    if (!alltoall && variety == EVEN)
        RUN(form, Neighbor_allgather, neighbor_allgather, send.memory, EVEN_ARGS(send), into.memory,
            EVEN_ARGS(into), n->comm);
    else if (!alltoall)
        RUN(form, Neighbor_allgatherv, neighbor_allgatherv, send.memory, EVEN_ARGS(send),
            into.memory, VARYING_ARGS(into), n->comm);
    else if (variety == EVEN)
        RUN(form, Neighbor_alltoall, neighbor_alltoall, send.memory, EVEN_ARGS(send), into.memory,
            EVEN_ARGS(into), n->comm);
    else if (variety == VARYING)
        RUN(form, Neighbor_alltoallv, neighbor_alltoallv, send.memory, VARYING_ARGS(send),
            into.memory, VARYING_ARGS(into), n->comm);
    else
        RUN(form, Neighbor_alltoallw, neighbor_alltoallw, send.memory, send.counts, send_offsets,
            send.types, into.memory, into.counts, into_offsets, into.types, n->comm);
    check_and_free(&send, "sendbuf", seed);
    check_and_free(&into, "recvbuf", seed);
}

int main(void) {
    test_start();
    make_layout_types();
    struct neighbors topologies[] = {grid(0), grid(1), star(), uphill()};
    for (int i = 0; i < LENGTH(topologies); i++) {
        for (int alltoall = 0; alltoall < 2; alltoall++)
            for (enum variety variety = EVEN; variety <= (alltoall ? TYPED : VARYING); variety++)
                for (enum form form = BLOCKING; form < FORMS; form++) {
                    check(&topologies[i], alltoall, variety, form, 3);
                    check(&topologies[i], alltoall, variety, form, 3000);
                }
        MPI_Comm_free(&topologies[i].comm);
    }
    free_layout_types();
    return test_finish();
}
