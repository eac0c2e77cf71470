// The benchmark that `cargo xtask bench` builds for Weft and for each other MPI.
//
//   mpirun -n RANKS bench SECONDS KERNEL:SIZE...
//
// Each kernel runs for about SECONDS, checks the data that it moved, and prints
// `result KERNEL:SIZE MICROSECONDS`. The point-to-point kernels take two ranks.
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "placement.h"

#define WORLD MPI_COMM_WORLD
enum { WINDOW = 64, BATCHES = 5, ATTEMPTS = 4 };

static int rank, ranks, peer;

// What a kernel works on. `size` is in bytes, or in items for the kernels that say so.
struct work {
    int size;
    uint64_t *out, *in;
    size_t words;
};

static void require(int condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "rank %d: %s\n", rank, complaint);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static void fill(uint64_t *words, size_t count, uint64_t first) {
    for (size_t i = 0; i < count; i++) words[i] = first + i;
}

static void verify(const uint64_t *words, size_t count, uint64_t first) {
    uint64_t wrong = 0;
    for (size_t i = 0; i < count; i++) wrong |= words[i] ^ (first + i);
    require(!wrong, "wrong data");
}

// Each kernel repeats its operation, and gives the seconds for one.
typedef double kernel(const struct work *work, int repeats);

static double started(void) {
    MPI_Barrier(WORLD);
    return MPI_Wtime();
}

static double each(double start, double operations) { return (MPI_Wtime() - start) / operations; }

static void send_to_peer(const struct work *work) {
    MPI_Send(work->out, work->size, MPI_BYTE, peer, 0, WORLD);
}

static void receive_from_peer(const struct work *work) {
    MPI_Recv(work->in, work->size, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

// One way. The buffers are left alone between messages, as in the IMB and OSU benchmarks.
static double pingpong(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        if (rank == 0) send_to_peer(work);
        receive_from_peer(work);
        if (rank == 1) send_to_peer(work);
    }
    double seconds = each(start, 2.0 * repeats);
    verify(work->in, work->words, repeats + peer);
    return seconds;
}

// One way. Every message is written and read, so the data has to cross between the caches.
static double touched(const struct work *work, int repeats) {
    double start = started();
    for (int turn = 0; turn < 2 * repeats; turn++) {
        if (turn % 2 == rank) {
            fill(work->out, work->words, turn);
            send_to_peer(work);
        } else {
            receive_from_peer(work);
            verify(work->in, work->words, turn);
        }
    }
    return each(start, 2.0 * repeats);
}

// One way, with no MPI call: the floor under a ping-pong on the cores that this job was given.
static double cache_line(const struct work *work, int repeats) {
    enum { APART = 1024 };
    _Atomic int *flags;
    MPI_Win window;
    MPI_Aint bytes = rank == 0 ? 2 * APART * sizeof *flags : 0;
    int unit;
    (void)work;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &flags, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &flags);
    _Atomic int *mine = flags + rank * APART, *theirs = flags + peer * APART;
    *mine = 0;
    double start = started();
    for (int i = 1; i <= repeats; i++) {
        if (rank == 0) atomic_store_explicit(mine, i, memory_order_release);
        while (atomic_load_explicit(theirs, memory_order_acquire) != i) continue;
        if (rank == 1) atomic_store_explicit(mine, i, memory_order_release);
    }
    double seconds = each(start, 2.0 * repeats);
    MPI_Win_free(&window);
    return seconds;
}

// With no MPI call: the floor under a message that fits no cache. One rank works, as in a
// ping-pong.
static double copy(const struct work *work, int repeats) {
    fill(work->out, work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats && rank == 0; i++) {
        memcpy(work->in, work->out, work->size);
        atomic_signal_fence(memory_order_seq_cst);
    }
    double seconds = each(start, repeats);
    if (rank == 0) verify(work->in, work->words, repeats);
    return seconds;
}

static double in_flight(const struct work *work, int repeats, int window) {
    MPI_Request requests[WINDOW];
    fill(work->out, window * work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        for (int slot = 0; slot < window; slot++) {
            size_t at = slot * work->words;
            if (rank == 0)
                MPI_Isend(work->out + at, work->size, MPI_BYTE, 1, 0, WORLD, &requests[slot]);
            else MPI_Irecv(work->in + at, work->size, MPI_BYTE, 0, 0, WORLD, &requests[slot]);
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
        else MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    }
    double seconds = each(start, (double)window * repeats);
    if (rank == 1) verify(work->in, window * work->words, repeats);
    return seconds;
}

static double rate(const struct work *work, int repeats) {
    return in_flight(work, repeats, WINDOW);
}

static double stream(const struct work *work, int repeats) { return in_flight(work, repeats, 4); }

static double barrier(const struct work *work, int repeats) {
    (void)work;
    double start = started();
    for (int i = 0; i < repeats; i++) MPI_Barrier(WORLD);
    return each(start, repeats);
}

static double allreduce(const struct work *work, int repeats) {
    double *out = (void *)work->out, *in = (void *)work->in;
    for (size_t i = 0; i < work->words; i++) out[i] = (double)i + repeats + rank;
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Allreduce(out, in, work->words, MPI_DOUBLE, MPI_SUM, WORLD);
    double seconds = each(start, repeats);
    for (size_t i = 0; i < work->words; i++)
        require(in[i] == ranks * ((double)i + repeats + (ranks - 1) / 2.0), "wrong sum");
    return seconds;
}

// The root moves on each time, so that one broadcast cannot overlap the next.
static double bcast(const struct work *work, int repeats) {
    if (rank == 0) fill(work->in, work->words, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) MPI_Bcast(work->in, work->size, MPI_BYTE, i % ranks, WORLD);
    double seconds = each(start, repeats);
    verify(work->in, work->words, repeats);
    return seconds;
}

static double alltoall(const struct work *work, int repeats) {
    size_t words = work->words;
    fill(work->out, ranks * words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Alltoall(work->out, work->size, MPI_BYTE, work->in, work->size, MPI_BYTE, WORLD);
    double seconds = each(start, repeats);
    for (int from = 0; from < ranks; from++)
        verify(work->in + from * words, words, repeats + from + rank * words);
    return seconds;
}

// Exchanges `size` doubles, each second one of an array.
static double strided(const struct work *work, int repeats) {
    MPI_Datatype type;
    MPI_Type_vector(work->size, 1, 2, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    fill(work->out, 2 * (size_t)work->size, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++)
        MPI_Sendrecv(work->out, 1, type, peer, 0, work->in, 1, type, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
    double seconds = each(start, repeats);
    for (int i = 0; i < 2 * work->size; i += 2) verify(work->in + i, 1, repeats + peer + i);
    MPI_Type_free(&type);
    return seconds;
}

// Sends `size` messages, each with its own tag, and receives them from the last to the first.
static double reverse(const struct work *work, int repeats) {
    MPI_Request *requests = calloc(work->size, sizeof(MPI_Request));
    require(requests != NULL, "no memory");
    fill(work->out, work->size, repeats);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        for (int tag = 0; tag < work->size; tag++) {
            int late = work->size - 1 - tag;
            if (rank == 0) MPI_Isend(work->out + tag, 8, MPI_BYTE, 1, tag, WORLD, &requests[tag]);
            else MPI_Recv(work->in + late, 8, MPI_BYTE, 0, late, WORLD, MPI_STATUS_IGNORE);
        }
        if (rank == 0) MPI_Waitall(work->size, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
    }
    double seconds = each(start, repeats);
    if (rank == 1) verify(work->in, work->size, repeats);
    free(requests);
    return seconds;
}

static double fetch_add(const struct work *work, int repeats) {
    long *counter, one = 1, before = -1;
    MPI_Win window;
    MPI_Win_allocate(work->size, 1, MPI_INFO_NULL, WORLD, &counter, &window);
    *counter = 0;
    MPI_Win_lock_all(0, window);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, peer, 0, MPI_SUM, window);
        MPI_Win_flush(peer, window);
    }
    double seconds = each(start, repeats);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    require(before == repeats - 1, "wrong count");
    return seconds;
}

// Each rank writes `size` bytes of one file and reads them back. The ranks' pieces alternate.
static double file(const struct work *work, int repeats) {
    enum { PIECE = 64 };
    MPI_Datatype piece, spaced;
    MPI_File handle;
    MPI_Type_contiguous(PIECE, MPI_BYTE, &piece);
    MPI_Type_create_resized(piece, 0, (MPI_Aint)ranks * PIECE, &spaced);
    MPI_Type_commit(&spaced);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    int opened = MPI_File_open(WORLD, "bench.data", mode, MPI_INFO_NULL, &handle);
    require(opened == MPI_SUCCESS, "cannot create bench.data in the current folder");
    MPI_File_set_view(handle, rank * PIECE, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
    fill(work->out, work->words, repeats + rank);
    double start = started();
    for (int i = 0; i < repeats; i++) {
        MPI_File_write_at_all(handle, 0, work->out, work->size, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_read_at_all(handle, 0, work->in, work->size, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    double seconds = each(start, repeats);
    verify(work->in, work->words, repeats + rank);
    MPI_File_close(&handle);
    MPI_Type_free(&spaced);
    MPI_Type_free(&piece);
    return seconds;
}

static const struct kernel_entry {
    const char *name;
    kernel *run;
    // Bytes of buffer for each unit of size; 0 for one byte for each rank.
    size_t room;
    int takes_two_ranks;
} KERNELS[] = {
    {"pingpong", pingpong, 1, 1},   {"touched", touched, 1, 1},   {"rate", rate, WINDOW, 1},
    {"stream", stream, 4, 1},       {"strided", strided, 16, 1},  {"reverse", reverse, 8, 1},
    {"fetch_add", fetch_add, 1, 1}, {"barrier", barrier, 1, 0},   {"allreduce", allreduce, 1, 0},
    {"bcast", bcast, 1, 0},         {"alltoall", alltoall, 0, 0}, {"cache_line", cache_line, 1, 1},
    {"copy", copy, 1, 0},           {"file", file, 1, 0},
};

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

// Warms up while it finds how many repeats fill a batch, then gives the median batch.
static double measure(kernel *run, const struct work *work, double seconds) {
    int repeats = 2;
    run(work, 1);
    while (repeats < 1 << 24) {
        double start = MPI_Wtime();
        run(work, repeats);
        if (slowest(MPI_Wtime() - start) > seconds / BATCHES / 2) break;
        repeats *= 2;
    }
    double batches[BATCHES];
    // The kernels make their data from the count, so no batch can pass on the last one's data.
    for (int i = 0; i < BATCHES; i++) batches[i] = slowest(run(work, repeats + 1 + i));
    qsort(batches, BATCHES, sizeof batches[0], ascending);
    return batches[BATCHES / 2];
}

static uint64_t *page_aligned(size_t bytes) {
    void *memory = NULL;
    require(posix_memalign(&memory, 4096, bytes) == 0, "no memory");
    return memset(memory, 0, bytes);
}

static double microseconds(const char *name, int size, double seconds) {
    const struct kernel_entry *entry = KERNELS, *end = KERNELS + sizeof KERNELS / sizeof *entry;
    while (entry < end && strcmp(entry->name, name) != 0) entry++;
    require(entry < end, "no such kernel");
    require(!entry->takes_two_ranks || ranks == 2, "this kernel takes two ranks");
    size_t bytes = (entry->room ? entry->room : (size_t)ranks) * size;
    struct work work = {size, page_aligned(bytes), page_aligned(bytes), size / 8};
    double result;
    int attempts = 0;
    do {
        placement_settle();
        result = measure(entry->run, &work, seconds) * 1e6;
    } while (!placement_holds() && ++attempts < ATTEMPTS);
    free(work.out);
    free(work.in);
    return result;
}

// The largest resident set among the ranks, in MB, once they have all talked to each other.
static double resident_megabytes(void) {
    double kib = 0;
    char line[256];
    microseconds("alltoall", 8, 0);
    FILE *status = fopen("/proc/self/status", "r");
    require(status != NULL, "cannot read /proc/self/status");
    while (fgets(line, sizeof line, status) && sscanf(line, "VmRSS: %lf", &kib) != 1) continue;
    fclose(status);
    return slowest(kib * 1024 / 1e6);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    peer = rank ^ 1;
    MPI_Barrier(WORLD);
    if (argc > 2) placement_open();
    for (int i = 2; i < argc; i++) {
        char name[32];
        int size = 0;
        double result;
        if (strcmp(argv[i], "memory") == 0) {
            result = resident_megabytes();
        } else {
            int parsed = sscanf(argv[i], "%31[^:]:%d", name, &size);
            require(parsed == 2 && size > 0 && size % 8 == 0,
                    "expected KERNEL:SIZE, in steps of 8");
            result = microseconds(name, size, atof(argv[1]));
        }
        if (rank == 0) printf("result %s %.4f\n", argv[i], result);
        fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
