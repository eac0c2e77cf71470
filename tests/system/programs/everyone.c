// A checked alltoall, then an ending: `everyone [abort | crash | leave | wait]`.
// `everyone idle` only starts and finishes. In `everyone vanish` the last rank is killed before
// any message, while the others wait for one from it. In `everyone late` they are in MPI_Finalize.
#include <signal.h>
#include <unistd.h>

#include "../../mpi/check.h"

#define BLOCK 64

// In KiB: the memory of this process, with shared pages divided among those that share them.
static long proportional_memory(void) {
    char line[256];
    long kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file) && sscanf(line, "Pss: %ld", &kib) != 1) continue;
    fclose(file);
    return kib;
}

static long mean_memory(void) {
    long sum;
    MPI_Barrier(MPI_COMM_WORLD);
    long own = proportional_memory();
    MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return sum / world_size;
}

static void exchange(void) {
    char *sent = allocate((size_t)world_size * BLOCK), *got = allocate((size_t)world_size * BLOCK);
    for (int to = 0; to < world_size; to++)
        fill_pattern(sent + to * BLOCK, BLOCK, world_rank * world_size + to);
    MPI_Alltoall(sent, BLOCK, MPI_BYTE, got, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < world_size; from++)
        CHECK_PATTERN(got + from * BLOCK, BLOCK, from * world_size + world_rank);
    free(sent);
    free(got);
}

static int count_hosts(void) {
    MPI_Comm host;
    int local_rank, hosts;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    int is_first = local_rank == 0;
    MPI_Allreduce(&is_first, &hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_free(&host);
    return hosts;
}

int main(int argc, char **argv) {
    const char *ending = argc > 1 ? argv[1] : "";
    test_start();
    if (!strcmp(ending, "idle")) return test_finish();
    if (!strcmp(ending, "late")) {
        if (world_rank == world_size - 1) sleep(1), raise(SIGKILL);
        return test_finish();
    }
    if (!strcmp(ending, "vanish")) {
        if (world_rank == world_size - 1) raise(SIGKILL);
        MPI_Recv(NULL, 0, MPI_BYTE, world_size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    long before = mean_memory();
    exchange();
    long after = mean_memory();
    int hosts = count_hosts();
    if (world_rank == 0)
        printf("%d ranks on %d hosts; KiB each: %ld at the start, %ld after alltoall\n", world_size,
               hosts, before, after);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == world_size - 1) {
        if (!strcmp(ending, "abort")) MPI_Abort(MPI_COMM_WORLD, 42);
        if (!strcmp(ending, "crash")) raise(SIGSEGV);
        if (!strcmp(ending, "leave")) exit(0);
        if (!strcmp(ending, "wait")) sleep(100);
    }
    if (*ending) MPI_Barrier(MPI_COMM_WORLD);
    return test_finish();
}
