// The large-count functions read arrays of 64-bit integers, and use all of their bits.
// @ranks 3
// @on shm
#include "collective.h"

enum { RANKS = 3 };

// More elements than an int counts, in no memory. Nothing moves, but no count may be cut short.
static void counts_beyond_an_int(enum form form) {
    MPI_Datatype nothing;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    MPI_Count huge = (MPI_Count)3 << 30;
    int send = 1, into = 2;
    RUN_AS(_c, form, Bcast, bcast, &into, huge, nothing, 0, MPI_COMM_WORLD);
    RUN_AS(_c, form, Gather, gather, &send, huge, nothing, &into, huge, nothing, 0, MPI_COMM_WORLD);
    RUN_AS(_c, form, Alltoall, alltoall, &send, huge, nothing, &into, huge, nothing,
           MPI_COMM_WORLD);
    CHECK_EQ(into, 2);
    MPI_Type_free(&nothing);
}

// The buffers' addresses are 2^33 ints before their memory, and the displacements make up for it.
static void displacements_beyond_an_int(enum form form) {
    const MPI_Aint far = (MPI_Aint)1 << 33;
    int send[RANKS], into[RANKS];
    void *far_send = (void *)((uintptr_t)send - far * sizeof(int));
    void *far_into = (void *)((uintptr_t)into - far * sizeof(int));
    MPI_Count counts[RANKS];
    MPI_Aint places[RANKS], offsets[RANKS];
    MPI_Datatype types[RANKS];
    for (int i = 0; i < RANKS; i++) {
        send[i] = 10 * world_rank + i;
        counts[i] = 1;
        places[i] = far + i;
        offsets[i] = places[i] * sizeof(int);
        types[i] = MPI_INT;
    }
    RUN_AS(_c, form, Alltoallv, alltoallv, far_send, counts, places, MPI_INT, far_into, counts,
           places, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; i++) CHECK_EQ(into[i], 10 * i + world_rank);

    RUN_AS(_c, form, Allgatherv, allgatherv, send, 1, MPI_INT, far_into, counts, places, MPI_INT,
           MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; i++) CHECK_EQ(into[i], 10 * i);

    RUN_AS(_c, form, Alltoallw, alltoallw, far_send, counts, offsets, types, far_into, counts,
           offsets, types, MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; i++) CHECK_EQ(into[i], 10 * i + world_rank);

    RUN_AS(_c, form, Gatherv, gatherv, &send[2], 1, MPI_INT, far_into, counts, places, MPI_INT, 1,
           MPI_COMM_WORLD);
    for (int i = 0; world_rank == 1 && i < RANKS; i++) CHECK_EQ(into[i], 10 * i + 2);

    RUN_AS(_c, form, Scatterv, scatterv, far_send, counts, places, MPI_INT, into, 1, MPI_INT, 2,
           MPI_COMM_WORLD);
    CHECK_EQ(into[0], 20 + world_rank);

    RUN_AS(_c, form, Reduce_scatter, reduce_scatter, send, into, counts, MPI_INT, MPI_SUM,
           MPI_COMM_WORLD);
    CHECK_EQ(into[0], 30 + RANKS * world_rank);
}

int main(void) {
    test_start();
    CHECK_EQ(world_size, RANKS);
    for (enum form form = BLOCKING; form < FORMS; form++) {
        counts_beyond_an_int(form);
        displacements_beyond_an_int(form);
    }
    return test_finish();
}
