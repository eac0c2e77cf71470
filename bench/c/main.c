// The benchmark that `cargo xtask bench` builds for Weft and for each other MPI.
//
//   mpirun -n RANKS bench SECONDS KERNEL:SIZE...   times each row for about SECONDS
//   mpirun -n RANKS bench count KERNEL:SIZE...     runs each row for callgrind to count
//   bench list                                     prints the kernels
#include <stdarg.h>
#include <stdio.h>

#include "harness.h"
#include "kernel.h"

enum { MOST_KERNELS = 512, COUNTED_BATCHES = 3, COUNTED_REPEATS = 4 };

static const struct family *const FAMILIES[] = {
    &SEND,
    &PROBE,
    &PERSISTENT,
    &COMPLETION,
    &EXCHANGE,
    &DATATYPE,
    &COLLECTIVE,
    &NONBLOCKING_COLLECTIVE,
    &PERSISTENT_COLLECTIVE,
    &IN_PLACE,
    &NEIGHBOUR,
    &REDUCTION,
    &WINDOW,
    &FILE_IO,
    &OBJECT,
    &THREAD,
    &BARE,
};

int rank, ranks, peer, side;

static struct entry {
    const struct family *family;
    struct kernel kernel;
} entries[MOST_KERNELS];
static int entry_count;

// The row that is being counted, if any, and the operations of the last batch.
static const char *counted_row;
static double last_operations;

void fail(const char *complaint) {
    fprintf(stderr, "rank %d: %s\n", rank, complaint);
    exit(1);
}

void add_kernel(struct kernel kernel) {
    require(entry_count < MOST_KERNELS, "too many kernels");
    entries[entry_count++].kernel = kernel;
}

const char *named(const char *format, ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    return strdup(name);
}

void fill(uint64_t *words, size_t count, uint64_t first) {
    for (size_t i = 0; i < count; i++) words[i] = first + i;
}

void verify(const uint64_t *words, size_t count, uint64_t first) {
    uint64_t wrong = 0;
    for (size_t i = 0; i < count; i++) wrong |= words[i] ^ (first + i);
    require(!wrong, "wrong data");
}

void *page_aligned(size_t bytes) {
    void *memory = NULL;
    require(posix_memalign(&memory, 4096, bytes) == 0, "no memory");
    return memset(memory, 0, bytes);
}

// For callgrind's --zero-before and --dump-before. A line is printed for each of its dumps.
__attribute__((noinline)) void count_from_here(void) { last_operations = 0; }

__attribute__((noinline)) void count_to_here(void) {
    if (rank == 0) printf("counted %s %.0f\n", counted_row, last_operations);
}

double started(void) {
    MPI_Barrier(WORLD);
    if (!counted_row) return MPI_Wtime();
    count_from_here();
    return 0;
}

double each(double start, double operations) {
    last_operations = operations;
    if (!counted_row) return (MPI_Wtime() - start) / operations;
    count_to_here();
    return 0;
}

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static const struct entry *entry_of(const char *row) {
    size_t length = strcspn(row, ":");
    for (int i = 0; i < entry_count; i++) {
        const char *name = entries[i].kernel.name;
        if (strncmp(name, row, length) == 0 && !name[length]) return &entries[i];
    }
    fail(named("no such kernel: %s", row));
}

static struct work open_row(const struct entry *entry, const char *row) {
    const struct kernel *kernel = &entry->kernel;
    int size = 0;
    require(sscanf(row, "%*[^:]:%d", &size) == 1 && size >= 8, "expected KERNEL:SIZE, from 8 up");
    require(size % 8 == 0 || entry->family == &EXCHANGE || entry->family == &BARE,
            "this kernel takes sizes in steps of 8");
    require(!entry->family->takes_pairs || ranks % 2 == 0, "this kernel takes pairs of ranks");
    size_t room = kernel->room == PER_RANK ? ranks : kernel->room ? kernel->room : 1;
    // A word more, for the sizes that end within one.
    size_t bytes = room * size + 8;
    struct work work = {size,        page_aligned(bytes), page_aligned(bytes),
                        size / 8,    kernel->variant,     kernel->form,
                        kernel->kind};
    if (entry->family->open) entry->family->open(&work);
    return work;
}

static void close_row(const struct entry *entry, const struct work *work) {
    if (entry->family->close) entry->family->close(work);
    free(work->out);
    free(work->in);
    MPI_Barrier(WORLD);
}

static void time_row(const char *row) {
    const struct entry *entry = entry_of(row);
    int repeats = harness_begin(row);
    struct work work = open_row(entry, row);
    while (repeats) {
        double seconds = slowest(entry->kernel.run(&work, repeats));
        repeats = harness_next(seconds, last_operations);
    }
    close_row(entry, &work);
    harness_end();
}

static void run_row(const char *row, int batches, int repeats) {
    const struct entry *entry = entry_of(row);
    struct work work = open_row(entry, row);
    for (int i = 0; i < batches; i++) entry->kernel.run(&work, repeats);
    close_row(entry, &work);
}

// The largest resident set among the ranks, in MB, once they have all talked to each other.
static void print_memory(void) {
    double kib = 0;
    char line[256];
    run_row("alltoall:8", 7, 5);
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) fail("cannot read /proc/self/status");
    while (fgets(line, sizeof line, status) && sscanf(line, "VmRSS: %lf", &kib) != 1) continue;
    fclose(status);
    double megabytes = slowest(kib * 1024 / 1e6);
    if (rank == 0) printf("result memory %.4f\n", megabytes);
    fflush(stdout);
}

static void add_families(void) {
    for (int i = 0; i < COUNT_OF(FAMILIES); i++) {
        int first = entry_count;
        FAMILIES[i]->add_kernels();
        while (first < entry_count) entries[first++].family = FAMILIES[i];
    }
}

static void list(void) {
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++) {
        const struct kernel *kernel = &entry->kernel;
        printf("%s %s %s %s %s\n", entry->family->name, kernel->name, kernel->sizes,
               kernel->floor ? kernel->floor : "-", kernel->needs_shared_memory ? "shm" : "any");
    }
}

// Threads slow every call of some MPIs, so only a job that has such a row asks for them.
static void start_mpi(int argc, char **argv) {
    bool needs_threads = false;
    for (int i = 2; i < argc; i++)
        needs_threads |= strcmp(argv[i], "memory") != 0 && entry_of(argv[i])->family->needs_threads;
    if (needs_threads) {
        int provided;
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        require(provided == MPI_THREAD_MULTIPLE, "no MPI_THREAD_MULTIPLE");
    } else {
        MPI_Init(NULL, NULL);
    }
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    peer = rank ^ 1;
    side = rank & 1;
}

int main(int argc, char **argv) {
    add_families();
    if (argc == 2 && strcmp(argv[1], "list") == 0) {
        list();
        return 0;
    }
    start_mpi(argc, argv);
    if (argc > 2) harness_open(rank, ranks, atof(argv[1]));
    MPI_Barrier(WORLD);
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "memory") == 0) {
            print_memory();
        } else if (strcmp(argv[1], "count") == 0) {
            counted_row = argv[i];
            run_row(argv[i], COUNTED_BATCHES, COUNTED_REPEATS);
        } else {
            time_row(argv[i]);
        }
    }
    MPI_Finalize();
    return 0;
}
