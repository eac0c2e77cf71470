// Every collective, in each of its forms. `size` is the bytes of one rank's block.
//
// The root moves on each time, so that one call cannot overlap the next. In the calls that take
// a count for each rank, every second block is half as long.
#include "kernel.h"

enum form { BLOCKING, NONBLOCKING, RESTARTED, OWN_BUFFER };

enum call {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
};

static const struct {
    const char *name;
    bool is_uneven, has_root;
} CALLS[] = {
    {"barrier", false, false},
    {"bcast", false, true},
    {"gather", false, true},
    {"gatherv", true, true},
    {"scatter", false, true},
    {"scatterv", true, true},
    {"allgather", false, false},
    {"allgatherv", true, false},
    {"alltoall", false, false},
    {"alltoallv", true, false},
    {"alltoallw", true, false},
    {"reduce", false, true},
    {"allreduce", false, false},
    {"reduce_scatter", true, false},
    {"reduce_scatter_block", false, false},
    {"scan", false, false},
    {"exscan", false, false},
    {"neighbor_allgather", false, false},
    {"neighbor_allgatherv", true, false},
    {"neighbor_alltoall", false, false},
    {"neighbor_alltoallv", true, false},
    {"neighbor_alltoallw", true, false},
};

static MPI_Comm comm;
// For each block: whom it comes from, its length and its place. Reductions count in doubles, and
// the other calls in bytes.
static int blocks, *sources, *counts, *places, own_count;
static MPI_Aint *wide_places;
static MPI_Datatype *types;
// One for each root.
static MPI_Request *requests;

static bool is_reduction(enum call call) { return REDUCE <= call && call <= EXSCAN; }

static bool is_all_to_all(enum call call) { return ALLTOALL <= call && call <= ALLTOALLW; }

static int count_of(const struct work *work, int index) {
    int words = work->words - (CALLS[work->variant].is_uneven && index % 2 ? work->words / 2 : 0);
    return is_reduction(work->variant) ? words : 8 * words;
}

// The neighbours are those on a ring. Block 0 travels up it, and block 1 down.
static void open_row(const struct work *work) {
    enum call call = work->variant;
    const int around[] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    require(ranks > 1, "this kernel takes two ranks or more");
    comm = WORLD;
    blocks = ranks;
    if (call >= NEIGHBOR_ALLGATHER) {
        const int targets[] = {around[1], around[0]}, weights[] = {1, 1};
        blocks = 2;
        MPI_Dist_graph_create_adjacent(WORLD, 2, around, weights, 2, targets, weights,
                                       MPI_INFO_NULL, 0, &comm);
    }
    sources = page_aligned(blocks * sizeof *sources);
    counts = page_aligned(blocks * sizeof *counts);
    places = page_aligned(blocks * sizeof *places);
    wide_places = page_aligned(blocks * sizeof *wide_places);
    types = page_aligned(blocks * sizeof(MPI_Datatype));
    requests = page_aligned(ranks * sizeof(MPI_Request));
    own_count = count_of(work, rank);
    for (int i = 0; i < blocks; i++) {
        sources[i] = comm == WORLD ? i : around[i];
        // Both ends of a block must find the same length.
        int index = is_all_to_all(call) ? i + rank : call >= NEIGHBOR_ALLTOALL ? i : sources[i];
        counts[i] = count_of(work, index);
        wide_places[i] = places[i] = i * work->size;
        types[i] = MPI_BYTE;
    }
}

static void close_row(const struct work *work) {
    (void)work;
    if (comm != WORLD) MPI_Comm_free(&comm);
    free(sources);
    free(counts);
    free(places);
    free(wide_places);
    free(types);
    free(requests);
}

#define IN_FORM(Name, name, ...)                                                                   \
    (work->form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, &requests[root])                         \
     : work->form == RESTARTED ? MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &requests[root])    \
                               : MPI_##Name(__VA_ARGS__))

// Makes the call, or its request.
static int issue(const struct work *work, int root) {
    enum call call = work->variant;
    void *out = work->out, *in = work->in;
    const int n = own_count;
    MPI_Datatype byte = MPI_BYTE, real = MPI_DOUBLE;
    if (work->form == OWN_BUFFER && (rank == root || !CALLS[call].has_root)) {
        if (call == SCATTER || call == SCATTERV) in = MPI_IN_PLACE;
        else out = MPI_IN_PLACE;
    }
    switch (call) {
    case BARRIER:
        return IN_FORM(Barrier, barrier, comm);
    case BCAST:
        return IN_FORM(Bcast, bcast, in, n, byte, root, comm);
    case GATHER:
        return IN_FORM(Gather, gather, out, n, byte, in, n, byte, root, comm);
    case GATHERV:
        return IN_FORM(Gatherv, gatherv, out, n, byte, in, counts, places, byte, root, comm);
    case SCATTER:
        return IN_FORM(Scatter, scatter, out, n, byte, in, n, byte, root, comm);
    case SCATTERV:
        return IN_FORM(Scatterv, scatterv, out, counts, places, byte, in, n, byte, root, comm);
    case ALLGATHER:
        return IN_FORM(Allgather, allgather, out, n, byte, in, n, byte, comm);
    case ALLGATHERV:
        return IN_FORM(Allgatherv, allgatherv, out, n, byte, in, counts, places, byte, comm);
    case ALLTOALL:
        return IN_FORM(Alltoall, alltoall, out, n, byte, in, n, byte, comm);
    case ALLTOALLV:
        return IN_FORM(Alltoallv, alltoallv, out, counts, places, byte, in, counts, places, byte,
                       comm);
    case ALLTOALLW:
        return IN_FORM(Alltoallw, alltoallw, out, counts, places, types, in, counts, places, types,
                       comm);
    case REDUCE:
        return IN_FORM(Reduce, reduce, out, in, n, real, MPI_SUM, root, comm);
    case ALLREDUCE:
        return IN_FORM(Allreduce, allreduce, out, in, n, real, MPI_SUM, comm);
    case REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter, reduce_scatter, out, in, counts, real, MPI_SUM, comm);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(Reduce_scatter_block, reduce_scatter_block, out, in, n, real, MPI_SUM, comm);
    case SCAN:
        return IN_FORM(Scan, scan, out, in, n, real, MPI_SUM, comm);
    case EXSCAN:
        return IN_FORM(Exscan, exscan, out, in, n, real, MPI_SUM, comm);
    case NEIGHBOR_ALLGATHER:
        return IN_FORM(Neighbor_allgather, neighbor_allgather, out, n, byte, in, n, byte, comm);
    case NEIGHBOR_ALLGATHERV:
        return IN_FORM(Neighbor_allgatherv, neighbor_allgatherv, out, n, byte, in, counts, places,
                       byte, comm);
    case NEIGHBOR_ALLTOALL:
        return IN_FORM(Neighbor_alltoall, neighbor_alltoall, out, n, byte, in, n, byte, comm);
    case NEIGHBOR_ALLTOALLV:
        return IN_FORM(Neighbor_alltoallv, neighbor_alltoallv, out, counts, places, byte, in,
                       counts, places, byte, comm);
    case NEIGHBOR_ALLTOALLW:
        return IN_FORM(Neighbor_alltoallw, neighbor_alltoallw, out, counts, wide_places, types, in,
                       counts, wide_places, types, comm);
    }
    fail("no such collective");
}

static void perform(const struct work *work, int root) {
    if (work->form == RESTARTED) MPI_Start(&requests[root]);
    else issue(work, root);
    if (work->form == RESTARTED || work->form == NONBLOCKING)
        MPI_Wait(&requests[root], MPI_STATUS_IGNORE);
}

// Word i of a rank's data is `first + rank + i`.
static void prepare(const struct work *work, int first) {
    enum call call = work->variant;
    size_t all = blocks * work->words;
    if (is_reduction(call)) {
        double *out = (void *)work->out;
        for (size_t i = 0; i < all; i++) out[i] = (double)i + first + rank;
    } else {
        fill(work->out, all, first + rank);
    }
    if (call == BCAST && rank == 0) memcpy(work->in, work->out, work->size);
    if (work->form != OWN_BUFFER) return;
    if (is_reduction(call) || is_all_to_all(call)) memcpy(work->in, work->out, 8 * all);
    else memcpy(work->in + rank * work->words, work->out, work->size);
}

static void check_sums(const struct work *work, int first) {
    enum call call = work->variant;
    const double *in = (void *)work->in;
    int terms = call == SCAN ? rank + 1 : call == EXSCAN ? rank : ranks;
    if (call == REDUCE_SCATTER || call == REDUCE_SCATTER_BLOCK)
        for (int i = 0; i < rank; i++) first += counts[i];
    for (int i = 0; i < own_count && terms; i++)
        require(in[i] == terms * ((double)i + first + (terms - 1) / 2.0), "wrong sum");
}

// After `calls` calls, whose roots began at 0.
static void check(const struct work *work, int first, int calls) {
    enum call call = work->variant;
    size_t words = work->words;
    int last_root = (calls - 1) % ranks;
    if (call == BARRIER) return;
    if (call == BCAST) {
        verify(work->in, words, first);
    } else if (call == SCATTER || call == SCATTERV) {
        if (work->form != OWN_BUFFER || rank != last_root)
            verify(work->in, own_count / 8, first + last_root + rank * words);
    } else if (CALLS[call].has_root && rank >= calls) {
        return;
    } else if (is_reduction(call)) {
        check_sums(work, first);
    } else {
        for (int i = 0; i < blocks; i++) {
            int sent_as = is_all_to_all(call) ? rank : call >= NEIGHBOR_ALLTOALL ? i : 0;
            verify(work->in + i * words, counts[i] / 8, first + sources[i] + sent_as * words);
        }
    }
}

static double collective(const struct work *work, int repeats) {
    int roots = CALLS[work->variant].has_root ? ranks : 1;
    prepare(work, repeats);
    for (int root = 0; root < roots && work->form == RESTARTED; root++) issue(work, root);
    double start = started();
    for (int i = 0, root = 0; i < repeats; i++, root = root + 1 < roots ? root + 1 : 0)
        perform(work, root);
    double seconds = each(start, repeats);
    if (work->form == OWN_BUFFER) {
        // Each call has fed on the last one's result, so one more is checked, on fresh data.
        prepare(work, repeats);
        perform(work, 0);
    }
    check(work, repeats, work->form == OWN_BUFFER ? 1 : repeats);
    for (int root = 0; root < roots && work->form == RESTARTED; root++)
        MPI_Request_free(&requests[root]);
    return seconds;
}

static void add_call(enum call call, enum form form, const char *sizes) {
    static const char *const SUFFIXES[] = {"", "", "_init", "_in_place"};
    ADD(named("%s%s%s", form == NONBLOCKING ? "i" : "", CALLS[call].name, SUFFIXES[form]),
        collective, call == BARRIER ? "w" : sizes, call, form, .room = PER_RANK,
        .floor = call == BARRIER ? "cache_line"
                 : call == BCAST ? "ring"
                                 : NULL);
}

static void add_blocking(void) {
    for (int call = BARRIER; call <= EXSCAN; call++) add_call(call, BLOCKING, "smlx");
}

static void add_nonblocking(void) {
    for (int call = BARRIER; call <= EXSCAN; call++) add_call(call, NONBLOCKING, "sl");
}

static void add_persistent(void) {
    for (int call = BARRIER; call <= EXSCAN; call++) add_call(call, RESTARTED, "sl");
}

static void add_in_place(void) {
    for (int call = GATHER; call <= EXSCAN; call++)
        add_call(call, OWN_BUFFER, call == ALLREDUCE ? "smllx" : "sl");
}

static void add_neighbour(void) {
    for (int form = BLOCKING; form <= RESTARTED; form++)
        for (int call = NEIGHBOR_ALLGATHER; call <= NEIGHBOR_ALLTOALLW; call++)
            add_call(call, form, "sl");
}

#define FAMILY(name, add_kernels) {name, add_kernels, open_row, close_row, .takes_pairs = false}
const struct family COLLECTIVE = FAMILY("collective", add_blocking),
                    NONBLOCKING_COLLECTIVE = FAMILY("nonblocking-collective", add_nonblocking),
                    PERSISTENT_COLLECTIVE = FAMILY("persistent-collective", add_persistent),
                    IN_PLACE = FAMILY("in-place", add_in_place),
                    NEIGHBOUR = FAMILY("neighbour", add_neighbour);
