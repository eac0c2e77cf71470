// Rounds of overlapping sends, receives, puts, gets, atomics and collectives. Every rank draws the
// same plan from a seed. A buffer is checked the moment that its operation ends, and then
// overwritten, which reveals an operation that completes early or touches memory late.
#ifndef MIXED_H
#define MIXED_H

#include <sys/mman.h>

#include "../check.h"

enum { OPERATIONS = 14, LONGEST = 400000, GUARD = 64, SUMS = 3000, POISON = 0xa5 };
enum kind { SEND, STRIDED_SEND, PUT, GET, ACCUMULATE, SWAP, BCAST, ALLREDUCE, ALLTOALL };

struct operation {
    enum kind kind;
    int index, from, to, bytes, variant;
    uint64_t seed;
    // This rank's buffers, if it takes part.
    unsigned char *out, *in;
};

static struct {
    MPI_Win window;
    struct window_memory {
        unsigned char source[LONGEST], targets[OPERATIONS][LONGEST + GUARD];
        uint64_t sums[SUMS], cells[OPERATIONS], tickets;
    } *memory;
    uint64_t seed, plan, whims, round, sums[SUMS], tickets, ticket_sum;
    // Mappings and blocks of MPI_Alloc_mem that serve again and again, with new pages each time.
    unsigned char *pool[OPERATIONS][2];
    size_t pool_bytes;
    struct operation operations[OPERATIONS];
    // A send and a receive for each operation.
    MPI_Request requests[OPERATIONS][2];
    int is_passive;
} mixed;

#define DISPLACEMENT(field) ((MPI_Aint)((char *)&mixed.memory->field - (char *)mixed.memory))

static inline uint64_t draw(uint64_t *state, uint64_t limit) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*state >> 33) % limit;
}

// What this rank does differently from the others.
static inline int whim(int limit) { return (int)draw(&mixed.whims, limit); }

static inline void wrong(const struct operation *operation, const char *what, size_t offset) {
    static const char *names[] = {"send", "strided send", "put",       "get",     "accumulate",
                                  "swap", "bcast",        "allreduce", "alltoall"};
    FAIL("seed %d, round %d: %s of %d bytes from %d to %d: %s at byte %zu", (int)mixed.seed,
         (int)mixed.round, names[operation->kind], operation->bytes, operation->from, operation->to,
         what, offset);
}

static inline void expect_pattern(const struct operation *operation, const void *bytes,
                                  uint64_t seed) {
    size_t good = pattern_holds_until(bytes, operation->bytes, seed);
    if (good != (size_t)operation->bytes) wrong(operation, "wrong data", good);
}

static inline void expect_poison(const struct operation *operation, const unsigned char *bytes,
                                 size_t from, size_t to) {
    for (size_t i = from; i < to; i++)
        if (bytes[i] != POISON) wrong(operation, "a stray write", i);
}

static inline size_t buffer_bytes(const struct operation *operation) {
    int copies = operation->kind == ALLTOALL ? world_size : operation->kind == STRIDED_SEND ? 2 : 1;
    return (size_t)operation->bytes * copies;
}

static inline unsigned char *poisoned_buffer(const struct operation *operation, int side) {
    unsigned char *buffer = mixed.pool[operation->index][side];
    size_t bytes = buffer_bytes(operation) + GUARD;
    if (whim(2)) CHECK_EQ(madvise(buffer, bytes, MADV_DONTNEED), 0);
    return memset(buffer + (operation->kind == ALLREDUCE ? 8 : 1) * whim(8), POISON, bytes);
}

static inline void plan(struct operation *operation, int index) {
    static const enum kind kinds[] = {SEND,       SEND, SEND,  SEND,      STRIDED_SEND,
                                      PUT,        PUT,  GET,   GET,       GET,
                                      ACCUMULATE, SWAP, BCAST, ALLREDUCE, ALLTOALL};
    static const int limits[] = {64, 3000, 20000, 160000, LONGEST, LONGEST};
    uint64_t *state = &mixed.plan;
    *operation = (struct operation){.index = index};
    operation->kind = kinds[draw(state, LENGTH(kinds))];
    operation->from = draw(state, world_size);
    operation->to = (operation->from + 1 + draw(state, world_size - 1)) % world_size;
    operation->bytes = draw(state, limits[draw(state, LENGTH(limits))]);
    operation->variant = draw(state, 4);
    operation->seed = draw(state, INT32_MAX);
    if (operation->kind == ALLTOALL) operation->bytes /= world_size;
    if (operation->kind == STRIDED_SEND) operation->bytes /= 2;
    if (operation->kind == ACCUMULATE) operation->bytes %= sizeof mixed.sums;
    if (operation->kind == STRIDED_SEND || operation->kind == ACCUMULATE ||
        operation->kind == ALLREDUCE)
        operation->bytes &= ~7;
}

static inline uint64_t source_seed(int rank) { return mixed.round * world_size + rank; }

static inline void start_message(struct operation *operation, MPI_Request *requests) {
    int tag = operation->index, bytes = operation->bytes;
    if (world_rank == operation->from) {
        fill_pattern(operation->out = poisoned_buffer(operation, 0), bytes, operation->seed);
        (operation->variant ? MPI_Isend : MPI_Issend)(operation->out, bytes, MPI_BYTE,
                                                      operation->to, tag, MPI_COMM_WORLD, requests);
    } else if (world_rank == operation->to) {
        MPI_Datatype layout;
        MPI_Type_vector(bytes / 8, 8, 16, MPI_BYTE, &layout);
        MPI_Type_commit(&layout);
        int is_strided = operation->kind == STRIDED_SEND;
        operation->in = poisoned_buffer(operation, 1);
        MPI_Irecv(operation->in, is_strided ? 1 : bytes, is_strided ? layout : MPI_BYTE,
                  whim(3) ? operation->from : MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, requests + 1);
        MPI_Type_free(&layout);
    }
}

static inline void start_access(struct operation *operation, MPI_Request *requests) {
    static const uint64_t one = 1, zero = 0;
    int bytes = operation->bytes, to = operation->to, index = operation->index;
    int has_request = mixed.is_passive && operation->variant < 2;
    MPI_Win window = mixed.window;
    if (operation->kind == GET || operation->kind == SWAP)
        operation->in = poisoned_buffer(operation, 1);
    else fill_pattern(operation->out = poisoned_buffer(operation, 0), bytes, operation->seed);
    void *out = operation->out, *in = operation->in;

    if (operation->kind == PUT && has_request)
        MPI_Rput(out, bytes, MPI_BYTE, to, DISPLACEMENT(targets[index]), bytes, MPI_BYTE, window,
                 requests);
    else if (operation->kind == PUT)
        MPI_Put(out, bytes, MPI_BYTE, to, DISPLACEMENT(targets[index]), bytes, MPI_BYTE, window);
    else if (operation->kind == GET && has_request)
        MPI_Rget(in, bytes, MPI_BYTE, to, DISPLACEMENT(source), bytes, MPI_BYTE, window,
                 requests + 1);
    else if (operation->kind == GET)
        MPI_Get(in, bytes, MPI_BYTE, to, DISPLACEMENT(source), bytes, MPI_BYTE, window);
    else if (operation->kind == ACCUMULATE)
        MPI_Accumulate(out, bytes / 8, MPI_UINT64_T, to, DISPLACEMENT(sums), bytes / 8,
                       MPI_UINT64_T, MPI_SUM, window);
    else {
        MPI_Compare_and_swap(&operation->seed, &zero, in, MPI_UINT64_T, to,
                             DISPLACEMENT(cells[index]), window);
        MPI_Fetch_and_op(&one, operation->in + 8, MPI_UINT64_T, 0, DISPLACEMENT(tickets), MPI_SUM,
                         window);
    }
}

static inline void start_collective(struct operation *operation, MPI_Request *request) {
    int bytes = operation->bytes;
    unsigned char *in = operation->in = poisoned_buffer(operation, 1);
    if (operation->kind == BCAST) {
        if (world_rank == operation->from) fill_pattern(in, bytes, operation->seed);
        MPI_Ibcast(in, bytes, MPI_BYTE, operation->from, MPI_COMM_WORLD, request);
        return;
    }
    unsigned char *out = operation->out = poisoned_buffer(operation, 0);
    if (operation->kind == ALLREDUCE) {
        fill_pattern(out, bytes, operation->seed + world_rank);
        MPI_Iallreduce(out, in, bytes / 8, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, request);
        return;
    }
    for (int to = 0; to < world_size; to++)
        fill_pattern(out + to * bytes, bytes, operation->seed + world_rank * world_size + to);
    MPI_Ialltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD, request);
}

static inline int is_access(const struct operation *operation) {
    return operation->kind >= PUT && operation->kind <= SWAP;
}

static inline uint64_t word_at(const unsigned char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

static inline void check_arrival(const struct operation *operation) {
    const unsigned char *in = operation->in;
    size_t bytes = operation->bytes, words = bytes / 8;
    if (operation->kind == SWAP) {
        if (word_at(in) != 0) wrong(operation, "a swap that was repeated", 0);
        mixed.ticket_sum += word_at(in + 8);
        return;
    }
    if (operation->kind == STRIDED_SEND)
        for (size_t i = 0; i < words; i++) {
            if (word_at(in + 16 * i) != pattern_word(i, operation->seed))
                wrong(operation, "wrong data", 8 * i);
            expect_poison(operation, in, 16 * i + 8, 16 * i + 16);
        }
    else if (operation->kind == ALLREDUCE)
        for (size_t i = 0; i < words; i++) {
            uint64_t sum = 0;
            for (int rank = 0; rank < world_size; rank++)
                sum += pattern_word(i, operation->seed + rank);
            if (word_at(in + 8 * i) != sum) wrong(operation, "a wrong sum", 8 * i);
        }
    else if (operation->kind == ALLTOALL)
        for (int from = 0; from < world_size; from++)
            expect_pattern(operation, in + from * bytes,
                           operation->seed + from * world_size + world_rank);
    else
        expect_pattern(operation, in,
                       operation->kind == GET ? source_seed(operation->to) : operation->seed);
    expect_poison(operation, in, buffer_bytes(operation), buffer_bytes(operation) + GUARD);
}

// This rank's part of the operation has ended, so its buffers are the program's again.
static inline void end_operation(struct operation *operation) {
    if (operation->in) check_arrival(operation);
    if (operation->in) memset(operation->in, 0, buffer_bytes(operation));
    if (operation->out) memset(operation->out, 0, buffer_bytes(operation));
    operation->in = operation->out = NULL;
}

// Ends one operation that has a request, if any is left and, unless it may `wait`, has ended.
static inline int end_any(int wait) {
    int index, has_ended;
    if (wait) MPI_Waitany(2 * OPERATIONS, *mixed.requests, &index, MPI_STATUS_IGNORE);
    else MPI_Testany(2 * OPERATIONS, *mixed.requests, &index, &has_ended, MPI_STATUS_IGNORE);
    if (index != MPI_UNDEFINED) end_operation(&mixed.operations[index / 2]);
    return index != MPI_UNDEFINED;
}

// Checks what the round's accesses have left in this rank's window, and clears it.
static inline void check_window(void) {
    for (int index = 0; index < OPERATIONS; index++) {
        const struct operation *operation = &mixed.operations[index];
        mixed.tickets += operation->kind == SWAP;
        if (operation->to != world_rank) continue;
        unsigned char *target = mixed.memory->targets[index];
        if (operation->kind == PUT) {
            expect_pattern(operation, target, operation->seed);
            expect_poison(operation, target, operation->bytes, operation->bytes + GUARD);
            memset(target, POISON, operation->bytes);
        }
        for (int i = 0; operation->kind == ACCUMULATE && i < operation->bytes / 8; i++)
            mixed.sums[i] += pattern_word(i, operation->seed);
        if (operation->kind == SWAP) CHECK_EQ(mixed.memory->cells[index], operation->seed);
        mixed.memory->cells[index] = 0;
    }
    CHECK(memcmp(mixed.memory->sums, mixed.sums, sizeof mixed.sums) == 0);
}

static inline void end_accesses(void) {
    for (int index = 0; index < OPERATIONS; index++)
        if (is_access(&mixed.operations[index])) end_operation(&mixed.operations[index]);
}

// `meanwhile`, if any, is called while the operations are under way.
static inline void mixed_round(void (*meanwhile)(void)) {
    mixed.round++;
    mixed.is_passive = draw(&mixed.plan, 3);
    fill_pattern(mixed.memory->source, LONGEST, source_seed(world_rank));
    MPI_Win_fence(mixed.is_passive ? MPI_MODE_NOSUCCEED : 0, mixed.window);
    if (mixed.is_passive) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock_all(0, mixed.window);
    }

    for (int index = 0; index < OPERATIONS; index++) {
        struct operation *operation = &mixed.operations[index];
        plan(operation, index);
        if (operation->kind <= STRIDED_SEND) start_message(operation, mixed.requests[index]);
        else if (!is_access(operation)) start_collective(operation, mixed.requests[index]);
        else if (world_rank == operation->from) start_access(operation, mixed.requests[index]);
        if (whim(2)) end_any(0);
    }
    if (meanwhile) meanwhile();

    if (mixed.is_passive && whim(2)) {
        MPI_Win_flush_all(mixed.window);
        end_accesses();
    }
    while (end_any(1)) continue;
    if (mixed.is_passive) MPI_Win_unlock_all(mixed.window);
    else MPI_Win_fence(MPI_MODE_NOSUCCEED, mixed.window);
    end_accesses();
    if (mixed.is_passive) MPI_Barrier(MPI_COMM_WORLD);
    check_window();
}

static inline void mixed_start(uint64_t seed) {
    MPI_Aint bytes = sizeof *mixed.memory;
    test_start();
    mixed.seed = mixed.plan = seed;
    mixed.whims = seed * world_size + world_rank + 1;
    if (seed % 2) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mixed.memory, &mixed.window);
    } else {
        mixed.memory = allocate(bytes);
        MPI_Win_create(mixed.memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mixed.window);
    }
    memset(mixed.memory, 0, bytes);
    memset(mixed.memory->targets, POISON, sizeof mixed.memory->targets);

    MPI_Info aligned;
    MPI_Info_create(&aligned);
    MPI_Info_set(aligned, "mpi_minimum_memory_alignment", "65536");
    mixed.pool_bytes = (LONGEST + 2 * GUARD) / 65536 * 65536 + 65536;
    for (int i = 0; i < 2 * OPERATIONS; i++) {
        unsigned char **buffer = &mixed.pool[i / 2][i % 2];
        if (i / 2 % 2) MPI_Alloc_mem(mixed.pool_bytes, aligned, buffer);
        else CHECK(*buffer = aligned_alloc(65536, mixed.pool_bytes));
        mixed.requests[i / 2][i % 2] = MPI_REQUEST_NULL;
    }
    MPI_Info_free(&aligned);
}

static inline int mixed_finish(void) {
    // Each ticket was drawn once.
    MPI_Allreduce(MPI_IN_PLACE, &mixed.ticket_sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(2 * mixed.ticket_sum, mixed.tickets * (mixed.tickets - 1));
    CHECK_EQ(mixed.memory->tickets, world_rank == 0 ? mixed.tickets : 0);
    // No put has landed after its round.
    const unsigned char *targets = (const unsigned char *)mixed.memory->targets;
    for (size_t i = 0; i < sizeof mixed.memory->targets; i += 8)
        CHECK(word_at(targets + i) == POISON * UINT64_C(0x0101010101010101));
    MPI_Win_free(&mixed.window);
    return test_finish();
}

#endif
