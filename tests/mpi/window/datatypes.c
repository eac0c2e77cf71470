// Every operation with gaps in the origin, the result and the target, and pairs with padding.
// @ranks 1 3
// @on shm tcp mixed in-memory connected
#include "window.h"

// Irregular, and long enough that both its description and its data take several messages.
enum { BLOCKS = 5000, SPAN = 5 * BLOCKS };

static int place_of(int index) { return 5 * index + index * index % 4; }

static void scattered_ints(enum kind kind) {
    static int places[BLOCKS], origin[2 * BLOCKS], result[3 * BLOCKS];
    for (int index = 0; index < BLOCKS; index++) {
        places[index] = place_of(index);
        origin[2 * index] = index + world_rank;
    }
    MPI_Datatype scattered, halves, thirds;
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &scattered);
    MPI_Type_vector(BLOCKS, 1, 2, MPI_INT, &halves);
    MPI_Type_vector(BLOCKS, 1, 3, MPI_INT, &thirds);
    MPI_Type_commit(&scattered);
    MPI_Type_commit(&halves);
    MPI_Type_commit(&thirds);

    struct window window = open_window(kind, SPAN * sizeof(int));
    MPI_Win win = window.win;
    int target = next_rank();
    MPI_Aint at = window.start[target];
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    MPI_Put(origin, 1, halves, target, at, 1, scattered, win);
    MPI_Win_flush(target, win);
    MPI_Accumulate(origin, 1, halves, target, at, 1, scattered, MPI_SUM, win);
    MPI_Get_accumulate(origin, 1, halves, result, 1, thirds, target, at, 1, scattered, MPI_SUM,
                       win);
    MPI_Win_flush(target, win);
    for (int index = 0; index < BLOCKS; index++) CHECK_EQ(result[3 * index], 2 * origin[2 * index]);

    // Another type in between, and types that are freed while the operation is under way.
    MPI_Get(origin, BLOCKS, MPI_INT, target, at, 1, halves, win);
    MPI_Get(result, 1, thirds, target, at, 1, scattered, win);
    MPI_Type_free(&scattered);
    MPI_Type_free(&halves);
    MPI_Type_free(&thirds);
    MPI_Win_unlock(target, win);
    for (int index = 0; index < BLOCKS; index++) {
        CHECK_EQ(result[3 * index], 3 * (index + world_rank));
        CHECK_EQ(result[3 * index + 1], 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int place = 0; place < SPAN; place++) {
        int expected = place == place_of(place / 5) ? 3 * (place / 5 + previous_rank()) : 0;
        CHECK_EQ(((int *)window.base)[place], expected);
    }
    close_window(&window);
}

static void padded_pairs(enum kind kind) {
    enum { PAIRS = 2000 };
    struct pair {
        double value;
        int index;
    };
    static struct pair origin[PAIRS];
    for (int index = 0; index < PAIRS; index++) {
        origin[index] = (struct pair){1 + (index % world_size == world_rank), world_rank};
    }
    struct window window = open_window(kind, sizeof origin);
    MPI_Win_fence(0, window.win);
    MPI_Accumulate(origin, PAIRS, MPI_DOUBLE_INT, 0, window.start[0], PAIRS, MPI_DOUBLE_INT,
                   MPI_MAXLOC, window.win);
    MPI_Win_fence(0, window.win);
    const struct pair *pairs = (struct pair *)window.base;
    for (int index = 0; index < PAIRS && world_rank == 0; index++) {
        CHECK(pairs[index].value == 2 && pairs[index].index == index % world_size);
    }
    close_window(&window);
}

int main(void) {
    test_start();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        scattered_ints(kind);
        padded_pairs(kind);
    }
    return test_finish();
}
