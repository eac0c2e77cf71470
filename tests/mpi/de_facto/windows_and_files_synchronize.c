// No rank leaves these calls before all have entered them, as under Open MPI and MPICH.
// @ranks 3
// @on shm
#include "late.h"

#define WORLD MPI_COMM_WORLD

static void windows(int late) {
    int memory;
    void *base;
    MPI_Win window;
    CHECK_SYNCHRONIZES(late,
                       MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window));
    CHECK_SYNCHRONIZES(late, MPI_Win_fence(0, window));
    CHECK_SYNCHRONIZES(late, MPI_Win_free(&window));
    CHECK_SYNCHRONIZES(late, MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window));
    MPI_Win_free(&window);
    CHECK_SYNCHRONIZES(late, MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &base, &window));
    MPI_Win_free(&window);
    CHECK_SYNCHRONIZES(late, MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window));
    MPI_Win_free(&window);
}

static void files(int late) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    CHECK_SYNCHRONIZES(late, MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &file));
    CHECK_SYNCHRONIZES(late, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_SYNCHRONIZES(late, MPI_File_set_size(file, 10));
    CHECK_SYNCHRONIZES(late, MPI_File_close(&file));
}

int main(void) {
#ifdef OPEN_MPI
    // This component prints errors on a machine with no adapter.
    setenv("OMPI_MCA_osc", "^ucx", 1);
#endif
    test_start();
    for (int late = 0; late < world_size; late += world_size - 1) {
        windows(late);
        files(late);
    }
    CHECK_SYNCHRONIZES(1, test_finish());
    return 0;
}
