// A window of each kind behind one interface, so that one test body runs on all.
#ifndef WINDOW_H
#define WINDOW_H

#include "../check.h"

enum kind { CREATED, ALLOCATED, DYNAMIC, KINDS };

struct window {
    enum kind kind;
    MPI_Win win;
    char *base;
    // The displacement of each rank's first byte. The displacement unit is 1.
    MPI_Aint *start;
};

// Every rank has `bytes` zeros.
static inline struct window open_window(enum kind kind, size_t bytes) {
    struct window window = {.kind = kind, .start = allocate(world_size * sizeof(MPI_Aint))};
    if (kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.base, &window.win);
        memset(window.base, 0, bytes);
    } else if (kind == CREATED) {
        window.base = allocate(bytes);
        MPI_Win_create(window.base, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    } else {
        window.base = allocate(bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
        MPI_Win_attach(window.win, window.base, bytes);
        MPI_Aint start;
        MPI_Get_address(window.base, &start);
        MPI_Allgather(&start, 1, MPI_AINT, window.start, 1, MPI_AINT, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return window;
}

static inline void close_window(struct window *window) {
    MPI_Win_free(&window->win);
    CHECK(window->win == MPI_WIN_NULL);
    if (window->kind != ALLOCATED) free(window->base);
    free(window->start);
}

static inline int next_rank(void) { return (world_rank + 1) % world_size; }
static inline int previous_rank(void) { return (world_rank + world_size - 1) % world_size; }

#endif
