// The benchmark that `cargo xtask bench --gpu` builds for Weft and for Open MPI.
//
//   mpirun -n 2 gpu SECONDS KERNEL:SIZE...
//
// Each kernel moves SIZE bytes between device buffers for about SECONDS, checks them, and prints
// `result KERNEL:SIZE MICROSECONDS`. Once one operation has taken more than SLOW seconds, the
// larger sizes that follow it are not run: they print that time, with `bound` for `result`.
//
// The CUDA driver is opened at run time, so building needs no toolkit.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define SLOW 0.1
enum {
    BATCHES = 5,
    // The bandwidth kernel keeps this many messages in flight, but no more than this many bytes.
    WINDOW = 64,
    WINDOW_BYTES = 128 << 20,
    // The strided kernel moves every other block of this many bytes.
    BLOCK = 256,
    // A size that takes more seconds than this ends the job.
    WATCHDOG = 8,
};

static int rank, peer;
static float *out, *in; // On the device.
static float *mirror;   // On the host, and as large.
static void *libcuda;

static void require(int condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "rank %d: %s\n", rank, complaint);
    exit(1);
}

static void *driver(const char *name) {
    void *function = dlsym(libcuda, name);
    require(function != NULL, name);
    return function;
}

// Calls a function of the driver, whose parameters have the given types.
#define CUDA(name, types, ...) \
    require(((int(*) types)driver(#name))(__VA_ARGS__) == 0, #name " failed")

// Before MPI_Init, as Open MPI and UCX advise.
static void open_device(size_t bytes) {
    const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    int count = 0, device = 0;
    void *context = NULL;
    libcuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    require(libcuda != NULL, "cannot load libcuda.so.1");
    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDeviceGetCount, (int *), &count);
    require(count > 0, "no GPU");
    CUDA(cuDeviceGet, (int *, int), &device, local_rank ? atoi(local_rank) % count : 0);
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CUDA(cuCtxSetCurrent, (void *), context);
    CUDA(cuMemAlloc_v2, (float **, size_t), &out, bytes);
    CUDA(cuMemAlloc_v2, (float **, size_t), &in, bytes);
    mirror = malloc(bytes);
    require(mirror != NULL, "no memory");
}

static void upload(float *device, size_t bytes) {
    CUDA(cuMemcpyHtoD_v2, (float *, const float *, size_t), device, mirror, bytes);
    // The call returns once pageable memory has been staged.
    CUDA(cuStreamSynchronize, (void *), NULL);
}

// Whole numbers, so that sums are exact. The period is prime, so a misplaced piece shows.
static float sent(int sender, size_t index) { return (unsigned)index % 65521 + 1 + 65536 * sender; }

static float from_peer(size_t index, int size) {
    (void)size;
    return sent(peer, index);
}

// Each kernel repeats its operation, and gives the number of messages or calls that it made.
static int latency(int size, int repeats) {
    for (int i = 0; i < repeats; i++) {
        if (rank == 0) MPI_Send(out, size, MPI_BYTE, peer, 0, WORLD);
        MPI_Recv(in, size, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(out, size, MPI_BYTE, peer, 0, WORLD);
    }
    return 2 * repeats;
}

static int window_of(int size) {
    int fitting = (WINDOW_BYTES - 1) / size + 1;
    return fitting < WINDOW ? fitting : WINDOW;
}

static int bandwidth(int size, int repeats) {
    MPI_Request requests[WINDOW];
    int window = window_of(size);
    for (int i = 0; i < repeats; i++) {
        for (int message = 0; message < window; message++) {
            size_t at = message * (size / sizeof(float));
            if (rank == 0) MPI_Isend(out + at, size, MPI_BYTE, peer, 0, WORLD, &requests[message]);
            if (rank == 1) MPI_Irecv(in + at, size, MPI_BYTE, peer, 0, WORLD, &requests[message]);
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
    }
    return window * repeats;
}

static float one_way(size_t index, int size) { return rank == 1 ? from_peer(index, size) : 0; }

static int allreduce(int size, int repeats) {
    int count = size / sizeof(float);
    for (int i = 0; i < repeats; i++) MPI_Allreduce(out, in, count, MPI_FLOAT, MPI_SUM, WORLD);
    return repeats;
}

static float summed(size_t index, int size) { return sent(rank, index) + from_peer(index, size); }

// In floats. Even the smallest message has two blocks.
static int block_of(int size) { return (size < 2 * BLOCK ? size / 2 : BLOCK) / sizeof(float); }

static int strided(int size, int repeats) {
    MPI_Datatype face;
    int block = block_of(size);
    MPI_Type_vector(size / sizeof(float) / block, block, 2 * block, MPI_FLOAT, &face);
    MPI_Type_commit(&face);
    for (int i = 0; i < repeats; i++)
        MPI_Sendrecv(out, 1, face, peer, 0, in, 1, face, peer, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&face);
    return repeats;
}

static float between_gaps(size_t index, int size) {
    return index & block_of(size) ? 0 : from_peer(index, size);
}

static const struct kernel {
    const char *name;
    int (*run)(int size, int repeats);
    // What the receive buffer, zeroed before, holds afterwards.
    float (*expected)(size_t index, int size);
    // The buffers' length as a multiple of the size; 0 for a window of messages.
    int room;
} KERNELS[] = {
    {"latency", latency, from_peer, 1},
    {"bandwidth", bandwidth, one_way, 0},
    {"allreduce", allreduce, summed, 1},
    {"strided", strided, between_gaps, 2},
};

struct row {
    const struct kernel *kernel;
    int size;
    size_t bytes;
};

static struct row parse(const char *argument) {
    const struct kernel *kernel = KERNELS, *end = KERNELS + sizeof KERNELS / sizeof *kernel;
    char name[32];
    int size = 0;
    int parsed = sscanf(argument, "%31[^:]:%d", name, &size);
    require(parsed == 2 && size >= 8 && !(size & (size - 1)),
            "expected KERNEL:SIZE, with a power of two from 8 up");
    while (kernel < end && strcmp(kernel->name, name) != 0) kernel++;
    require(kernel < end, "no such kernel");
    size_t room = kernel->room ? kernel->room : window_of(size);
    return (struct row){kernel, size, room * size};
}

// The slower rank's seconds for a batch.
static double batch(struct row row, int repeats, int *operations) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    *operations = row.kernel->run(row.size, repeats);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

// New data for the timed batches, so that they cannot pass on what the warm-up moved.
static void prepare(struct row row) {
    memset(mirror, 0, row.bytes);
    upload(in, row.bytes);
    for (size_t i = 0; i < row.bytes / sizeof(float); i++) mirror[i] = sent(rank, i);
    upload(out, row.bytes);
}

static void verify(struct row row) {
    CUDA(cuMemcpyDtoH_v2, (float *, const float *, size_t), mirror, in, row.bytes);
    for (size_t i = 0; i < row.bytes / sizeof(float); i++)
        require(mirror[i] == row.kernel->expected(i, row.size), "wrong data");
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

// Warms up while it finds how many repeats fill a batch. Gives the median batch's seconds for one
// operation.
static double measure(struct row row, double seconds) {
    int repeats = 1, operations;
    double taken, batches[BATCHES] = {0};
    memset(mirror, 0, row.bytes);
    upload(out, row.bytes);
    batch(row, 1, &operations);
    while ((taken = batch(row, repeats, &operations)) < seconds / BATCHES / 2) repeats *= 2;
    int count = taken > SLOW ? 1 : taken > seconds ? 3 : BATCHES;
    prepare(row);
    for (int i = 0; i < count; i++) batches[i] = batch(row, repeats, &operations);
    verify(row);
    // Rank 0 prints no result unless both ranks have checked their data.
    MPI_Barrier(WORLD);
    qsort(batches, count, sizeof batches[0], ascending);
    return batches[count / 2] / operations;
}

int main(int argc, char **argv) {
    size_t bytes = 0;
    int ranks;
    require(argc > 2, "expected SECONDS KERNEL:SIZE...");
    for (int i = 2; i < argc; i++)
        if (parse(argv[i]).bytes > bytes) bytes = parse(argv[i]).bytes;
    open_device(bytes);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    require(ranks == 2, "this benchmark takes two ranks");
    peer = rank ^ 1;
    struct row last = {0};
    double seconds = 0;
    for (int i = 2; i < argc; i++) {
        struct row row = parse(argv[i]);
        int too_slow = row.kernel == last.kernel && row.size > last.size && seconds > SLOW;
        alarm(WATCHDOG);
        if (!too_slow) seconds = measure(row, atof(argv[1]));
        const char *word = too_slow ? "bound" : "result";
        if (rank == 0) printf("%s %s %.4f\n", word, argv[i], seconds * 1e6);
        fflush(stdout);
        last = row;
    }
    MPI_Finalize();
    return 0;
}
