// The ways in which a buffer gets new pages, each between checked messages.
#ifndef REMAPPED_H
#define REMAPPED_H

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "rdma.h"

enum { PAGE = 4096, BYTES = 10 * PAGE, ACCESS = PROT_READ | PROT_WRITE };

static int shared_file;

static inline char *map_at(char *address, size_t bytes, int flags) {
    char *memory = mmap(address, bytes, ACCESS, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline char *new_mapping(void) { return map_at(NULL, BYTES, 0); }

static inline char *new_break(void) {
    char *start = sbrk(BYTES + PAGE);
    CHECK(start != (char *)-1);
    return start + PAGE - (uintptr_t)start % PAGE;
}

static inline char *new_block(void) { return allocate(BYTES); }

static inline char *new_shared_mapping(void) {
    shared_file = memfd_create("buffer", 0);
    CHECK_EQ(ftruncate(shared_file, BYTES), 0);
    char *memory = mmap(NULL, BYTES, ACCESS, MAP_SHARED, shared_file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

// Without MAP_FIXED, since another thread may take the address in between.
static inline char *unmap(char *buffer) {
    CHECK_EQ(syscall(SYS_munmap, buffer, BYTES), 0);
    return map_at(buffer, BYTES, 0);
}

static inline char *replace_a_page(char *buffer) {
    map_at(buffer + 3 * PAGE, PAGE, MAP_FIXED);
    return buffer;
}

static inline char *move(char *from, char *to) {
    CHECK(mremap(from, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    return to;
}

static inline char *move_away(char *buffer) {
    move(buffer, new_mapping());
    return map_at(buffer, BYTES, 0);
}

static inline char *move_over(char *buffer) { return move(new_mapping(), buffer); }

// The kernel refuses this if only the part that was sent is watched.
static inline char *new_long_mapping(void) { return map_at(NULL, 2 * BYTES, 0); }
static inline char *grow(char *buffer) {
    char *grown = mremap(buffer, 2 * BYTES, 40 * BYTES, MREMAP_MAYMOVE);
    CHECK(grown != MAP_FAILED);
    return map_at(buffer, 2 * BYTES, 0);
}

static inline char *discard(char *buffer) {
    CHECK_EQ(madvise(buffer + PAGE, PAGE, MADV_DONTNEED), 0);
    return buffer;
}

static inline char *shrink_the_break(char *buffer) {
    char *end = sbrk(0);
    if (end - buffer > BYTES + PAGE) return new_break(); // `malloc` has moved it on.
    CHECK(brk(buffer) == 0 && brk(end) == 0);
    return buffer;
}

static inline char *write_beside_a_child(char *buffer) {
    pid_t child = fork();
    if (child == 0) pause();
    memset(buffer, 1, BYTES);
    CHECK(child > 0 && kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    return buffer;
}

static inline char *reallocate(char *buffer) {
    free(realloc(buffer, 50 * BYTES));
    return new_block();
}

static inline char *truncate_the_file(char *buffer) {
    CHECK(ftruncate(shared_file, 0) == 0 && ftruncate(shared_file, BYTES) == 0);
    return buffer;
}

static const struct way {
    const char *name;
    char *(*make)(void), *(*change)(char *);
    // `brk` is safe only while no other thread calls `malloc`.
    int is_thread_safe;
} ways[] = {
    {"munmap", new_mapping, unmap, 1},
    {"MAP_FIXED", new_mapping, replace_a_page, 1},
    {"mremap away", new_mapping, move_away, 1},
    {"mremap over", new_mapping, move_over, 1},
    {"a growing mremap", new_long_mapping, grow, 1},
    {"MADV_DONTNEED", new_mapping, discard, 1},
    {"brk", new_break, shrink_the_break, 0},
    {"fork", new_mapping, write_beside_a_child, 1},
    {"realloc", new_block, reallocate, 1},
    {"ftruncate", new_shared_mapping, truncate_the_file, 1},
};

// Each rank's buffer is sent, and then received into.
static inline void pass(char *buffer, const char *after) {
    static uint64_t seed;
    for (int from = 0; from < 2; from++) {
        fill_pattern(buffer, BYTES, ++seed * (world_rank == from));
        if (world_rank == from) MPI_Send(buffer, BYTES, MPI_BYTE, 1 - from, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, BYTES, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_MSG(pattern_holds_until(buffer, BYTES, seed) == BYTES, "wrong bytes after %s", after);
    }
}

struct change {
    const struct way *way;
    char *buffer;
};

static inline void *make_change(void *argument) {
    struct change *change = argument;
    change->buffer = change->way->change(change->buffer);
    return NULL;
}

static inline int remap_in_every_way(void) {
    int provided;
    // Each block then has a mapping of its own.
    mallopt(M_MMAP_THRESHOLD, BYTES / 2);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    test_start();
    MPI_Barrier(MPI_COMM_WORLD);
    char *steady = new_mapping();
    for (const struct way *way = ways; way < ways + LENGTH(ways); way++) {
        struct change change = {way, way->make()};
        pass(change.buffer, "nothing");
        make_change(&change);
        pass(change.buffer, way->name);
        if (!way->is_thread_safe) continue;
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, make_change, &change), 0);
        pass(steady, "another buffer's change");
        CHECK_EQ(pthread_join(thread, NULL), 0);
        pass(change.buffer, way->name);
    }
    return test_finish();
}

#endif
