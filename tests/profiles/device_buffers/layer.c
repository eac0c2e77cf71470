// A profiling layer that runs an ordinary MPI program with its buffers in CUDA memory, on the
// stand-in or on a GPU. docs/internals/gpu-tests.md says what it checks.
#include <errno.h>

#include "collectives.h"
#include "requests.h"
#include "windows.h"

#define SUFFIX
#define COUNT int
#define DISPLACEMENT int
#define EXTENT MPI_Aint
#include "table.h"

#define SUFFIX _c
#define COUNT MPI_Count
#define DISPLACEMENT MPI_Aint
#define EXTENT MPI_Count
#include "table.h"

// clang-format off
DEFERRED(Fetch_and_op,
         (const void *s, void *r, MPI_Datatype type, int target, MPI_Aint at, MPI_Op op,
          MPI_Win window),
         (s, r, type, target, at, op, window),
         ON_WINDOW; if (op != MPI_NO_OP) s = move(c, s, SENT, 1, type);
         r = move(c, r, RECEIVED, 1, type))
DEFERRED(Compare_and_swap,
         (const void *s, const void *old, void *r, MPI_Datatype type, int target, MPI_Aint at,
          MPI_Win window),
         (s, old, r, type, target, at, window),
         ON_WINDOW; s = move(c, s, SENT, 1, type); old = move(c, old, SENT, 1, type);
         r = move(c, r, RECEIVED, 1, type))
// clang-format on

// The same on every rank, and different for each program.
static uint64_t job_seed(void) {
    const char *given = getenv("TEST_GPU_SEED");
    uint64_t seed = given ? strtoull(given, NULL, 10) : 0;
    for (const char *at = program_invocation_short_name; *at; at++) seed = pattern_word(seed, *at);
    return seed;
}

static int begin(int error) {
    if (error != MPI_SUCCESS) return error;
    int level;
    uint64_t seed = job_seed();
    PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
    PMPI_Query_thread(&level);
    if (world_size > 2 && (uint64_t)world_rank == seed % world_size) return error;
    PMPI_Comm_dup(MPI_COMM_SELF, &quiet_self);
    PMPI_Comm_set_errhandler(quiet_self, MPI_ERRORS_RETURN);
    // The ranks of half the programs share one device.
    gpu_use(seed >> 40 & 1 ? world_rank : 0);
    draws = pattern_word(world_rank, seed);
    is_moving = true;
    moves_windows = level != MPI_THREAD_MULTIPLE && !getenv("TEST_HOST_WINDOWS");
    return error;
}

int MPI_Init(int *count, char ***arguments) {
    gpu_load();
    return begin(PMPI_Init(count, arguments));
}

int MPI_Init_thread(int *count, char ***arguments, int required, int *provided) {
    gpu_load();
    return begin(PMPI_Init_thread(count, arguments, required, provided));
}

// After a session, Weft keeps what it has until the process exits, since another may follow.
static bool had_a_session;

int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
    had_a_session = true;
    return PMPI_Session_init(info, handler, session);
}

int MPI_Finalize(void) {
    if (is_moving) PMPI_Comm_free(&quiet_self);
    is_moving = false;
    int error = PMPI_Finalize();
    if (!had_a_session) gpu_check_released();
    return error;
}
