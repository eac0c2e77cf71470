// What a kernel is, and what every family of kernels may use.
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

// The ranks form pairs, and `side` is 0 for the one that goes first.
extern int rank, ranks, peer, side;

// What a kernel works on. `size` is in bytes, or in items for the kernels that say so.
struct work {
    int size;
    uint64_t *out, *in;
    size_t words;
    // The kernel's own.
    int variant, form, kind;
};

// Repeats an operation, checks the data that it moved, and gives the seconds for one.
typedef double kernel_run(const struct work *work, int repeats);

enum { PER_RANK = -1 };

struct kernel {
    const char *name;
    kernel_run *run;
    // A letter for each row of the wide benchmark. xtask/src/bench/wide/rows.rs has their ranges.
    const char *sizes;
    // For `run`, where several kernels share it.
    int variant, form, kind;
    // The bytes of each buffer for a unit of size, if more than one, or PER_RANK.
    int room;
    // The kernel with no MPI call that this one can be set beside.
    const char *floor;
    bool needs_shared_memory;
};

struct family {
    const char *name;
    // Calls ADD for each kernel.
    void (*add_kernels)(void);
    // Optional. They make and free what lasts for all the batches of a row.
    void (*open)(const struct work *work), (*close)(const struct work *work);
    bool takes_pairs, needs_threads;
};

extern const struct family SEND, PROBE, PERSISTENT, COMPLETION, EXCHANGE, DATATYPE, COLLECTIVE,
    NONBLOCKING_COLLECTIVE, PERSISTENT_COLLECTIVE, IN_PLACE, NEIGHBOUR, REDUCTION, WINDOW, FILE_IO,
    OBJECT, THREAD, BARE;

void add_kernel(struct kernel kernel);
#define ADD(...) add_kernel((struct kernel){.name = __VA_ARGS__})
__attribute__((format(printf, 1, 2))) const char *named(const char *format, ...);

// The kernels that another family runs too.
kernel_run pingpong, rate, exchange;
enum { IN_FLIGHT = 64 };

// The timed part of a kernel lies between these two.
double started(void);
double each(double start, double operations);

// Zeroed, and to be freed.
void *page_aligned(size_t bytes);
_Noreturn void fail(const char *complaint);

static inline void require(bool condition, const char *complaint) {
    if (!condition) fail(complaint);
}

void fill(uint64_t *words, size_t count, uint64_t first);
void verify(const uint64_t *words, size_t count, uint64_t first);
