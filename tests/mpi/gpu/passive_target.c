// A window in device memory is locked, written, updated and read while its rank makes no MPI call.
// @ranks 3
// @on gpu gpu-tcp gpu-mixed gpu-connected
#include "messages.h"

enum { ORIGINS = 2, TURNS = 20, INTS = 5000, PART = 30000 };

struct contents {
    int tickets, sums[INTS];
    char parts[ORIGINS][PART];
};

static void be_an_origin(MPI_Win window, MPI_Aint start, int mark) {
    MPI_Aint part = start + offsetof(struct contents, parts) + (world_rank - 1) * PART;
    MPI_Aint sums = start + offsetof(struct contents, sums);
    int *ints = gpu_allocate(GPU_PLAIN, (INTS + 1) * sizeof(int)), ones[INTS], last = -1, ticket;
    char *bytes = gpu_allocate(GPU_PLAIN, PART);
    for (int i = 0; i < INTS; i++) ones[i] = 1;
    gpu_copy(ints, ones, sizeof ones);
    gpu_fill_pattern(bytes, PART, world_rank);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(bytes, PART, MPI_BYTE, 0, part, PART, MPI_BYTE, window);
    MPI_Win_unlock(0, window);
    gpu_set(bytes, 0, PART);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Get(bytes, PART, MPI_BYTE, 0, part, PART, MPI_BYTE, window);
    MPI_Win_flush_local(0, window);
    GPU_CHECK_PATTERN(bytes, PART, world_rank);
    for (int turn = 0; turn < TURNS; turn++, last = ticket) {
        // From the device and from the host.
        MPI_Accumulate(turn % 2 ? ints : ones, INTS, MPI_INT, 0, sums, INTS, MPI_INT, MPI_SUM,
                       window);
        MPI_Fetch_and_op(ints, ints + INTS, MPI_INT, 0, start, MPI_SUM, window);
        MPI_Win_flush(0, window);
        gpu_copy(&ticket, ints + INTS, sizeof ticket);
        CHECK(ticket > last && ticket < ORIGINS * TURNS);
    }
    MPI_Win_unlock(0, window);
    leave_mark(mark + world_rank);
    gpu_free(GPU_PLAIN, ints, (INTS + 1) * sizeof(int));
    gpu_free(GPU_PLAIN, bytes, PART);
}

static void be_the_target(const struct contents *memory, int mark) {
    for (int origin = 1; origin <= ORIGINS; origin++) await_mark(mark + origin);
    struct contents *contents = gpu_read(memory, sizeof *contents);
    CHECK_EQ(contents->tickets, ORIGINS * TURNS);
    for (int i = 0; i < INTS; i++) CHECK_EQ(contents->sums[i], ORIGINS * TURNS);
    for (int i = 0; i < ORIGINS; i++) CHECK_PATTERN(contents->parts[i], PART, i + 1);
    free(contents);
}

static void try_window(enum allocator allocator, int is_dynamic) {
    const size_t bytes = sizeof(struct contents);
    void *memory = gpu_allocate(allocator, bytes);
    MPI_Win window;
    MPI_Aint start = 0;
    gpu_set(memory, 0, bytes);
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
        MPI_Win_attach(window, memory, bytes);
        MPI_Get_address(memory, &start);
    } else {
        MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, WORLD, &window);
    }
    MPI_Bcast(&start, 1, MPI_AINT, 0, WORLD);
    int mark = (2 * allocator + is_dynamic) * world_size;
    if (world_rank == 0) be_the_target(memory, mark);
    else be_an_origin(window, start, mark);
    MPI_Win_free(&window);
    gpu_free(allocator, memory, bytes);
}

int main(void) {
    gpu_start();
    for (enum allocator allocator = 0; allocator <= GPU_MANAGED; allocator++)
        for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) try_window(allocator, is_dynamic);
    return gpu_finish();
}
