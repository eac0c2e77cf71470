// Each constructor selects the right elements, has the right bounds, and can be decoded again.
// @ranks 2
#include "../check.h"
#include <stddef.h>

#define LIST(type, ...) ((type[]){__VA_ARGS__})
#define INTS(...) LIST(int, __VA_ARGS__)
#define AINTS(...) LIST(MPI_Aint, __VA_ARGS__)
#define COUNTS(...) LIST(MPI_Count, __VA_ARGS__)
#define SIZED(list) list, LENGTH(list)

// Sends one `type` of ints, and frees it. `expected` lists the indices that it selects.
static void selects(MPI_Datatype type, int lb, int extent, const int *expected, int count) {
    enum { ORIGIN = 32 };
    int source[128], packed[128], target[128], size, peer = 1 - world_rank;
    for (int i = 0; i < LENGTH(source); i++) source[i] = i - ORIGIN, target[i] = 999;
    MPI_Aint actual_lb, actual_extent;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &actual_lb, &actual_extent);
    CHECK_EQ(size, 4 * count);
    CHECK_EQ(actual_lb, 4 * lb);
    CHECK_EQ(actual_extent, 4 * extent);
    MPI_Sendrecv(source + ORIGIN, 1, type, peer, 0, packed, count, MPI_INT, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(packed, count, MPI_INT, peer, 0, target + ORIGIN, 1, type, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(packed[i], expected[i]);
        CHECK_EQ(target[ORIGIN + expected[i]], expected[i]);
        target[ORIGIN + expected[i]] = 999;
    }
    for (int i = 0; i < LENGTH(target); i++) CHECK_EQ(target[i], 999);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

// `expected` is the integers, then the addresses, then the large counts.
static void decodes(MPI_Datatype type, int combiner, const MPI_Count *expected, int count) {
    MPI_Count integers, addresses, larges, types, large[16];
    int actual_combiner, integer[16], next = 0;
    MPI_Aint address[16];
    MPI_Datatype old[2];
    MPI_Type_get_envelope_c(type, &integers, &addresses, &larges, &types, &actual_combiner);
    CHECK_EQ(actual_combiner, combiner);
    CHECK_EQ(integers + addresses + larges, count);
    MPI_Type_get_contents_c(type, 16, 16, 16, 2, integer, address, large, old);
    for (int i = 0; i < integers; i++) CHECK_EQ(integer[i], expected[next++]);
    for (int i = 0; i < addresses; i++) CHECK_EQ(address[i], expected[next++]);
    for (int i = 0; i < larges; i++) CHECK_EQ(large[i], expected[next++]);
    CHECK(types >= 1 && old[0] == MPI_INT);
}

static void every_constructor(void) {
    MPI_Datatype t;
    MPI_Type_contiguous(3, MPI_INT, &t);
    decodes(t, MPI_COMBINER_CONTIGUOUS, SIZED(COUNTS(3)));
    selects(t, 0, 3, SIZED(INTS(0, 1, 2)));
    MPI_Type_vector(3, 2, -4, MPI_INT, &t);
    decodes(t, MPI_COMBINER_VECTOR, SIZED(COUNTS(3, 2, -4)));
    selects(t, -8, 10, SIZED(INTS(0, 1, -4, -3, -8, -7)));
    MPI_Type_create_hvector(2, 1, 12, MPI_INT, &t);
    decodes(t, MPI_COMBINER_HVECTOR, SIZED(COUNTS(2, 1, 12)));
    selects(t, 0, 4, SIZED(INTS(0, 3)));
    MPI_Type_indexed(3, INTS(2, 0, 1), INTS(5, 50, 1), MPI_INT, &t);
    decodes(t, MPI_COMBINER_INDEXED, SIZED(COUNTS(3, 2, 0, 1, 5, 50, 1)));
    selects(t, 1, 6, SIZED(INTS(5, 6, 1)));
    MPI_Type_create_hindexed_c(2, COUNTS(1, 2), COUNTS(-4, 8), MPI_INT, &t);
    decodes(t, MPI_COMBINER_HINDEXED, SIZED(COUNTS(2, 1, 2, -4, 8)));
    selects(t, -1, 5, SIZED(INTS(-1, 2, 3)));
    MPI_Type_create_indexed_block(2, 2, INTS(4, 0), MPI_INT, &t);
    decodes(t, MPI_COMBINER_INDEXED_BLOCK, SIZED(COUNTS(2, 2, 4, 0)));
    selects(t, 0, 6, SIZED(INTS(4, 5, 0, 1)));
    MPI_Type_create_hindexed_block(2, 1, AINTS(8, 20), MPI_INT, &t);
    decodes(t, MPI_COMBINER_HINDEXED_BLOCK, SIZED(COUNTS(2, 1, 8, 20)));
    selects(t, 2, 4, SIZED(INTS(2, 5)));
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 12), LIST(MPI_Datatype, MPI_INT, MPI_2INT), &t);
    decodes(t, MPI_COMBINER_STRUCT, SIZED(COUNTS(2, 1, 1, 0, 12)));
    selects(t, 0, 5, SIZED(INTS(0, 3, 4)));
    MPI_Type_create_resized(MPI_INT, -4, 16, &t);
    decodes(t, MPI_COMBINER_RESIZED, SIZED(COUNTS(-4, 16)));
    selects(t, -1, 4, SIZED(INTS(0)));
    MPI_Type_dup(MPI_INT, &t);
    decodes(t, MPI_COMBINER_DUP, NULL, 0);
    selects(t, 0, 1, SIZED(INTS(0)));

    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 1), MPI_ORDER_C, MPI_INT, &t);
    decodes(t, MPI_COMBINER_SUBARRAY, SIZED(COUNTS(2, 3, 4, 2, 2, 1, 1, MPI_ORDER_C)));
    selects(t, 0, 12, SIZED(INTS(5, 6, 9, 10)));
    MPI_Type_create_subarray_c(2, COUNTS(3, 4), COUNTS(2, 2), COUNTS(1, 1), MPI_ORDER_FORTRAN,
                               MPI_INT, &t);
    decodes(t, MPI_COMBINER_SUBARRAY, SIZED(COUNTS(2, MPI_ORDER_FORTRAN, 3, 4, 2, 2, 1, 1)));
    selects(t, 0, 12, SIZED(INTS(4, 5, 7, 8)));
    enum { BLOCK = MPI_DISTRIBUTE_BLOCK, CYCLIC = MPI_DISTRIBUTE_CYCLIC };
    enum { DEFAULT = MPI_DISTRIBUTE_DFLT_DARG };
    MPI_Type_create_darray(4, 3, 2, INTS(3, 7), INTS(BLOCK, CYCLIC), INTS(DEFAULT, 2), INTS(2, 2),
                           MPI_ORDER_C, MPI_INT, &t);
    decodes(t, MPI_COMBINER_DARRAY,
            SIZED(COUNTS(4, 3, 2, 3, 7, BLOCK, CYCLIC, DEFAULT, 2, 2, 2, MPI_ORDER_C)));
    selects(t, 0, 21, SIZED(INTS(16, 17, 20)));
}

static void structs_are_padded_unless_a_member_was_resized(void) {
    struct padded { long double wide; char narrow; };
    MPI_Datatype t, resized;
    MPI_Aint lb, extent;
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, offsetof(struct padded, narrow)),
                           LIST(MPI_Datatype, MPI_LONG_DOUBLE, MPI_CHAR), &t);
    MPI_Type_get_extent(t, &lb, &extent);
    CHECK_EQ(extent, sizeof(struct padded));
    MPI_Type_get_true_extent(t, &lb, &extent);
    CHECK_EQ(extent, sizeof(long double) + 1);
    MPI_Type_free(&t);

    MPI_Type_create_resized(MPI_INT, -4, 12, &resized);
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 40), LIST(MPI_Datatype, resized, MPI_INT), &t);
    MPI_Type_free(&resized);
    selects(t, -1, 3, SIZED(INTS(0, 10)));
}

static void absolute_addresses(void) {
    int on_stack = world_rank ? 0 : 7;
    double *on_heap = allocate(sizeof(double));
    *on_heap = on_stack / 2.0;
    MPI_Aint addresses[2];
    MPI_Get_address(&on_stack, &addresses[0]);
    MPI_Get_address(on_heap, &addresses[1]);
    CHECK_EQ(MPI_Aint_add(addresses[0], MPI_Aint_diff(addresses[1], addresses[0])), addresses[1]);
    MPI_Datatype t;
    MPI_Type_create_struct(2, INTS(1, 1), addresses, LIST(MPI_Datatype, MPI_INT, MPI_DOUBLE), &t);
    MPI_Type_commit(&t);
    if (world_rank == 0) MPI_Send(MPI_BOTTOM, 1, t, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(MPI_BOTTOM, 1, t, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(on_stack == 7 && *on_heap == 3.5);
    MPI_Type_free(&t);
    free(on_heap);
}

// Fragments end in the middle of blocks, and the types are freed while they are in use.
static void a_long_message_changes_layout(void) {
    enum { BLOCKS = 60000 };
    short *from = allocate(BLOCKS * 9 * sizeof(short)), *to = allocate(BLOCKS * 14 * sizeof(short));
    for (int i = 0; i < BLOCKS * 9; i++) from[i] = (short)(i % 32749);
    MPI_Datatype sent, received;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Type_vector(BLOCKS, 7, 9, MPI_SHORT, &sent);
    MPI_Type_vector(BLOCKS * 7, 1, 2, MPI_SHORT, &received);
    MPI_Type_commit(&sent);
    MPI_Type_commit(&received);
    MPI_Irecv(to, 1, received, 1 - world_rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(from, 1, sent, 1 - world_rank, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
    MPI_Waitall(2, requests, statuses);
    for (int i = 0; i < BLOCKS * 7; i++) {
        CHECK_EQ(to[2 * i], from[i / 7 * 9 + i % 7]);
        CHECK_EQ(to[2 * i + 1], 0);
    }
    free(from);
    free(to);
}

int main(void) {
    test_start();
    every_constructor();
    structs_are_padded_unless_a_member_was_resized();
    absolute_addresses();
    a_long_message_changes_layout();
    return test_finish();
}
