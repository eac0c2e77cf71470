// Allocated windows honour mpi_minimum_memory_alignment, and other ranks still find their bytes.
// @ranks 3
// @on shm mixed
#include "window.h"

enum layout { PRIVATE, SHARED_APART, ADJOINING, LAYOUTS };

static void check(enum layout layout, MPI_Comm comm, size_t alignment) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    char text[32], *base;
    snprintf(text, sizeof text, "%zu", alignment);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", text);
    MPI_Info_set(info, "alloc_shared_noncontig", layout == SHARED_APART ? "true" : "false");
    // The first part is empty, so among adjoining parts the second is the aligned one.
    const int bytes = 5001;
    MPI_Win win;
    if (layout == PRIVATE) MPI_Win_allocate(rank ? bytes : 0, 1, info, comm, &base, &win);
    else MPI_Win_allocate_shared(rank ? bytes : 0, 1, info, comm, &base, &win);
    if (layout != ADJOINING || rank == 1) CHECK_EQ((uintptr_t)base % alignment, 0);
    if (rank) fill_pattern(base, bytes, rank);
    char *copy = allocate(bytes);
    for (int other = 1; other < size; other++) {
        MPI_Win_fence(0, win);
        MPI_Get(copy, bytes, MPI_BYTE, other, 0, bytes, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK_PATTERN(copy, bytes, other);
    }
    if (layout == ADJOINING && rank > 1) CHECK_PATTERN(base - bytes, bytes, rank - 1);
    free(copy);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

int main(void) {
    test_start();
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    const size_t alignments[] = {64, 64 * KIB, 64 * MIB};
    for (enum layout layout = 0; layout < LAYOUTS; layout++)
        for (int i = 0; i < LENGTH(alignments); i++)
            check(layout, layout == PRIVATE ? MPI_COMM_WORLD : host,
                  alignments[(i + world_rank) % LENGTH(alignments)]);
    MPI_Comm_free(&host);
    return test_finish();
}
