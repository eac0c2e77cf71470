// Seeded all-to-all traffic, with many messages of many sizes in flight in both directions.
// @ranks 3 2 6
// @on shm two-copy inbox one-ring tcp one-socket mixed in-memory one-queue-pair rxe siw
// @debian iproute2 libibverbs-dev
#include "p2p.h"

#ifndef ROUNDS
#define ROUNDS (in_lab() ? 4 : 20)
#define SIZE_BITS (in_lab() ? 18 : 20)
#endif

enum { IN_FLIGHT = 24, TAGS = 3 };

// Both ends work out the same message from this.
static uint64_t seed_of(int round, int from, int to, int i) {
    return ((round * world_size + from) * world_size + to) * IN_FLIGHT + i;
}

// Each power of two is about as likely as the next.
static int size_of(uint64_t seed) {
    int bits = pattern_word(0, seed) % SIZE_BITS;
    return pattern_word(1, seed) % (1u << bits);
}

static int tag_of(uint64_t seed) { return pattern_word(2, seed) % TAGS; }

struct incoming {
    uint64_t seed;
    int source;
    char *buffer;
};

static void exchange(int round) {
    int count = world_size * IN_FLIGHT;
    struct outbox outbox = outbox_for(count);
    struct incoming *incoming = allocate(count * sizeof *incoming);
    MPI_Request *requests = allocate(count * sizeof(MPI_Request));
    for (int slot = 0; slot < count; slot++) {
        int peer = slot % world_size, i = slot / world_size;
        uint64_t out = seed_of(round, world_rank, peer, i),
                 in = seed_of(round, peer, world_rank, i);
        post_pattern(&outbox, size_of(out), peer, tag_of(out), out);
        incoming[slot] = (struct incoming){in, peer, allocate(size_of(in))};
        MPI_Irecv(incoming[slot].buffer, size_of(in), MPI_BYTE, peer,
                  i % 4 ? tag_of(in) : MPI_ANY_TAG, WORLD, &requests[slot]);
    }
    for (int left = count; left > 0; left--) {
        int slot;
        MPI_Status status;
        MPI_Waitany(count, requests, &slot, &status);
        struct incoming *message = &incoming[slot];
        CHECK_STATUS(status, message->source, tag_of(message->seed), size_of(message->seed));
        CHECK_PATTERN(message->buffer, size_of(message->seed), message->seed);
        free(message->buffer);
    }
    finish_sends(&outbox);
    free(requests);
    free(incoming);
}

int main(void) {
    test_start();
    for (int round = 0; round < ROUNDS; round++) exchange(round);
    return test_finish();
}
