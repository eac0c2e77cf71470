// Messages of 0 B to 64 MiB arrive whole, and touch nothing beside their buffer.
//
// Each threshold in Weft lies within a header of a power of two: below it where the header has to
// fit too, and above it where a buffer has room for one. So the sizes are all of those near each
// power, and the test needs no list of thresholds.
// @ranks 2
// @on shm two-copy inbox one-ring tcp rxe siw
// @long siw gpu-tcp gpu-connected
#include "p2p.h"

enum { EVERY_SIZE_UP_TO = 300, BELOW_A_POWER = 130, ABOVE_A_POWER = 260 };

static unsigned char *memory;
static uint64_t deliveries;

static void deliver(int bytes, int sender, enum arrival arrival) {
    unsigned char *buffer = memory + FENCE;
    uint64_t seed = deliveries++;
    if (world_rank == sender) {
        fill_pattern(buffer, bytes, seed);
        send_when(arrival, buffer, bytes, MPI_BYTE, 1 - sender);
        // The buffer is ours again, so what happens to it now must not reach the receiver.
        memset(buffer, 0, bytes);
        return;
    }
    MPI_Status status;
    memset(buffer + bytes, FENCE_BYTE, FENCE);
    receive_when(arrival, buffer, bytes + FENCE, MPI_BYTE, sender, &status);
    CHECK_STATUS(status, sender, 0, bytes);
    CHECK_PATTERN(buffer, bytes, seed);
    CHECK_MSG(is_fence(memory) && is_fence(buffer + bytes), "%d bytes spilled over", bytes);
}

// Where moving a size four times would take too long, the four ways take turns.
static void try_size(int bytes) {
    int ways = in_lab() || (size_t)bytes > 4 * MIB ? 1 : 4;
    for (int way = 0; way < ways; way++) deliver(bytes, deliveries % 2, deliveries / 2 % 2);
}

int main(void) {
    test_start();
    int largest = in_lab() ? 16 * MIB : 64 * MIB;
    int headers_matter_up_to = in_lab() ? 64 * KIB : 256 * KIB;
    int both_sides_up_to = in_lab() ? 2 * MIB : 64 * MIB;
    memory = allocate(largest + 1 + 2 * FENCE);
    memset(memory, FENCE_BYTE, FENCE);

    for (int bytes = 0; bytes <= EVERY_SIZE_UP_TO; bytes++) try_size(bytes);
    for (int power = 512; power <= largest; power *= 2) {
        int below = power <= headers_matter_up_to ? BELOW_A_POWER : 1;
        int above = power <= headers_matter_up_to / 8 ? ABOVE_A_POWER : 1;
        int first = power <= both_sides_up_to ? power - below : power + 1;
        for (int bytes = first; bytes <= power + above; bytes++) try_size(bytes);
    }

    free(memory);
    return test_finish();
}
