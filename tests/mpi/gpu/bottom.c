// A datatype of absolute addresses may span every kind of memory, in any order.
// @ranks 2
// @on gpu gpu-tcp
#include "messages.h"

enum { PARTS = ALLOCATORS };

static char *parts[PARTS];
static int part_bytes;

static void check_parts(uint64_t seed) {
    for (int i = 0; i < PARTS; i++) GPU_CHECK_PATTERN(parts[i], part_bytes, seed + i);
}

static void fill_parts(uint64_t seed) {
    for (int i = 0; i < PARTS; i++) gpu_fill_pattern(parts[i], part_bytes, seed + i);
}

// Part i is from allocator (first + i), which goes round.
static void try_order(int first) {
    MPI_Aint addresses[PARTS];
    MPI_Datatype type;
    for (int i = 0; i < PARTS; i++) {
        parts[i] = gpu_allocate((first + i) % ALLOCATORS, part_bytes);
        MPI_Get_address(parts[i], &addresses[i]);
    }
    MPI_Type_create_hindexed_block(PARTS, part_bytes, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);

    fill_parts(world_rank ? 0 : 10);
    if (world_rank == 0) MPI_Send(MPI_BOTTOM, 1, type, 1, 0, WORLD);
    else MPI_Recv(MPI_BOTTOM, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    check_parts(10);

    fill_parts(world_rank ? 20 : 0);
    MPI_Bcast(MPI_BOTTOM, 1, type, 1, WORLD);
    check_parts(20);

    int bytes = PARTS * part_bytes, position = 0;
    char *packed = gpu_allocate(GPU_PLAIN, bytes);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, bytes, &position, WORLD);
    for (int i = 0; i < PARTS; i++) GPU_CHECK_PATTERN(packed + i * part_bytes, part_bytes, 20 + i);
    fill_parts(0);
    MPI_Unpack(packed, bytes, &(int){0}, MPI_BOTTOM, 1, type, WORLD);
    check_parts(20);

    gpu_free(GPU_PLAIN, packed, bytes);
    MPI_Type_free(&type);
    for (int i = 0; i < PARTS; i++) gpu_free((first + i) % ALLOCATORS, parts[i], part_bytes);
}

int main(void) {
    gpu_start();
    for (part_bytes = 5; part_bytes <= 50000; part_bytes *= 100)
        for (int first = 0; first < ALLOCATORS; first++) try_order(first + world_rank);
    return gpu_finish();
}
