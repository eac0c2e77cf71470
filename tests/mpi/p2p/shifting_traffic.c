// Messages keep their order while their sender gains a ring and loses it, and idle rings are freed.
// @ranks 4
// @on one-ring
// @timeout 60
#include "host.h"

enum { BURST = 200, PHASES = 4 };
#define PHASE_SECONDS 0.3

// All sizes but the longest, and mostly short ones.
static int size_of(int serial) {
    return PROTOCOL_SIZES[serial % 16 % (PROTOCOLS - 1) * (serial % 3 == 0)];
}

static int shared_mappings(void) { return mappings_named("memfd:weft"); }

// The busy rank sends a burst in each round, and the others one message.
static void play_round(int busy, int *serials) {
    for (int from = 1; from < world_size; from++)
        for (int i = 0; i < (from == busy ? BURST : 1); i++) {
            int serial = serials[from]++;
            if (world_rank == from) send_pattern(size_of(serial), 0, 0, serial);
            if (world_rank == 0) receive_pattern(size_of(serial), from, 0, serial);
        }
}

// The same at every rank.
static int any_rank(int condition) {
    for (int peer = 1; peer < world_size; peer++) {
        int theirs;
        if (world_rank == peer) MPI_Send(&condition, 1, MPI_INT, 0, 1, WORLD);
        if (world_rank != 0) continue;
        MPI_Recv(&theirs, 1, MPI_INT, peer, 1, WORLD, MPI_STATUS_IGNORE);
        condition |= theirs;
    }
    for (int peer = 1; peer < world_size; peer++) {
        if (world_rank == 0) MPI_Send(&condition, 1, MPI_INT, peer, 1, WORLD);
        if (world_rank == peer) MPI_Recv(&condition, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    }
    return condition;
}

int main(void) {
    test_start();
    int *serials = allocate(world_size * sizeof *serials);
    any_rank(0);
    int at_rest = shared_mappings();
    for (int phase = 0; phase < PHASES; phase++) {
        int busy = 1 + phase % (world_size - 1);
        double end = MPI_Wtime() + PHASE_SECONDS;
        // A ring and its pool are two more mappings.
        do play_round(busy, serials);
        while (
            any_rank(world_rank == busy && (MPI_Wtime() < end || shared_mappings() < at_rest + 2)));
    }
    while (shared_mappings() > at_rest) usleep(100000);
    play_round(1, serials);
    free(serials);
    return test_finish();
}
