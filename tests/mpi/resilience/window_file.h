// For the tests of windows and files in which one rank dies.
#include "deaths.h"
#include <sys/mman.h>
#include <sys/time.h>

#define CHECK_OK(call) CHECK_EQ(call, MPI_SUCCESS)
#define CHECK_FAILED(call) CHECK_ERROR(call, MPIX_ERR_PROC_FAILED)

static inline int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

// True for success. The only other outcome that it allows is a death.
#define SUCCEEDS(call) succeeds((call), #call, __FILE__, __LINE__)
static inline int succeeds(int code, const char *call, const char *file, int line) {
    if (code != MPI_SUCCESS && class_of(code) != MPIX_ERR_PROC_FAILED) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(code, text, &(int){0});
        fail_at(file, line, "%s: %s", call, text);
    }
    return code == MPI_SUCCESS;
}

// The rank so many places after another. On the route `mixed`, an even step stays on the host.
static inline int after(int rank, int step) { return (rank + step) % world_size; }

static inline void die_at_signal(int signal) {
    (void)signal;
    raise(SIGKILL);
}

static inline void call_in(long microseconds, void (*handler)(int)) {
    struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000}};
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &timer, NULL);
}

// This rank dies after the delay, at whatever instruction it is then.
static inline void die_in(long microseconds) { call_in(microseconds, die_at_signal); }

// Another for each run, and the same on all ranks. It is printed, for a run that fails.
static inline int random_below(int limit) {
    struct timeval now;
    gettimeofday(&now, NULL);
    int value = (int)(pattern_word(now.tv_usec, getpid()) % limit);
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank == 0) printf("drew %d of %d\n", value, limit);
    return value;
}

// Memory that kills this rank when it is touched.
static inline void *fatal_memory(void) {
    signal(SIGSEGV, die_at_signal);
    return mmap(NULL, 64 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// A barrier of all ranks but the victim, which returns the sum of their values.
static inline long meet_survivors(int victim, long value) {
    long sum = value;
    for (int rank = 0; rank < world_size; rank++) {
        long theirs;
        if (rank == victim || rank == world_rank) continue;
        CHECK_OK(MPI_Sendrecv(&value, 1, MPI_LONG, rank, 31000, &theirs, 1, MPI_LONG, rank, 31000,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        sum += theirs;
    }
    return sum;
}

// A window of zeroed longs. With `is_allocated`, the ranks of a host map each other's.
static inline int try_window(MPI_Comm comm, MPI_Info info, int is_allocated, size_t count,
                             long **base, MPI_Win *win) {
    size_t bytes = count * sizeof(long);
    if (!is_allocated) *base = allocate(bytes);
    int code = is_allocated ? MPI_Win_allocate(bytes, sizeof(long), info, comm, base, win)
                            : MPI_Win_create(*base, bytes, sizeof(long), info, comm, win);
    if (code == MPI_SUCCESS) MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
    return code;
}

static inline MPI_Win new_window(int is_allocated, size_t count, long **base) {
    MPI_Win win;
    CHECK_OK(try_window(MPI_COMM_WORLD, MPI_INFO_NULL, is_allocated, count, base, &win));
    return win;
}

static inline void free_broken(MPI_Win win) {
    CHECK_FAILED(MPI_Win_free(&win));
    CHECK(win == MPI_WIN_NULL);
}

// The two ranks beside this one.
static inline MPI_Group neighbours(void) {
    MPI_Group world, pair;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){after(world_rank, 1), after(world_rank, world_size - 1)},
                   &pair);
    MPI_Group_free(&world);
    return pair;
}

// Reads a file without MPI, and returns its length. One that is missing is empty.
static inline size_t read_directly(const char *name, void *bytes, size_t room) {
    FILE *stream = fopen(name, "rb");
    size_t length = stream ? fread(bytes, 1, room, stream) : 0;
    if (stream) fclose(stream);
    return length;
}
