// Collectives in a host's shared memory, where ranks run ahead, sleep, use threads, and make more
// communicators than can have that memory.
// @ranks 2 5 18
// @env WEFT_SHARED_COLLECTIVES_AFTER=0
// @long gpu-tcp gpu-connected
#include "collective.h"
#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { MAX_ARENAS = 8, THREADS = 3 };

static void check_sum(MPI_Comm comm, int salt) {
    int own = world_rank + salt, sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2 + world_size * salt);
}

// The late rank keeps the root waiting for room until it sleeps, and then the other way round.
static void ranks_that_run_ahead_overwrite_nothing(size_t bytes) {
    char *data = allocate(bytes);
    for (int late = 0; late < 2; late++) {
        if (world_rank == late) usleep(60000);
        for (int call = 0; call < 100; call++) {
            if (world_rank == 0) fill_pattern(data, bytes, call);
            MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, WORLD);
            CHECK_PATTERN(data, bytes, call);
        }
        if (world_rank == late) usleep(60000);
        for (int call = 0; call < 100; call++) {
            int sum = 0;
            MPI_Reduce(&call, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
            CHECK_EQ(sum, world_rank == 0 ? call * world_size : 0);
        }
    }
    free(data);
}

// Rank 0 enters the barrier only after a send that needs rank 1 to answer from inside it.
static void a_rank_that_waits_for_a_flag_makes_progress(void) {
    char *data = allocate(MIB);
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 1) MPI_Irecv(data, MIB, MPI_BYTE, 0, 0, WORLD, &request);
    if (world_rank == 0) MPI_Ssend(data, MIB, MPI_BYTE, 1, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
}

// Mapping the memory waits for all ranks, so a call that need not wait must not do it.
static void a_short_broadcast_still_returns_at_once(void) {
    MPI_Comm comm;
    int value = world_rank;
    MPI_Comm_dup(WORLD, &comm);
    if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
    CHECK_EQ(value, 0);
    MPI_Comm_free(&comm);
}

static void *reduce_often(void *comm) {
    for (int call = 0; call < 100; call++) {
        check_sum(*(MPI_Comm *)comm, call);
        if (call % 40 == world_rank) usleep(30000);
    }
    return NULL;
}

static void threads_use_their_communicators_at_once(void) {
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, reduce_often, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) MPI_Comm_free(&comms[i]);
}

// An arena has 260 KiB for each rank of the host.
static int arenas(int ranks) {
    char line[512];
    size_t start, end;
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:weft") && sscanf(line, "%zx-%zx", &start, &end) == 2)
            count += end - start == ranks * 260 * KIB;
    fclose(maps);
    return count;
}

static int shared_memory_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = {0};
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0)
            count += strstr(target, "memfd:weft") != NULL;
    }
    closedir(folder);
    return count;
}

static void communicators_cost_bounded_memory(void) {
    MPI_Comm host, comms[3 * MAX_ARENAS];
    int ranks;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &ranks);
    MPI_Comm_free(&host);
    const char *transports = getenv("WEFT_TRANSPORTS");
    int can_share = ranks > 1 && (!transports || strstr(transports, "shm"));
    int descriptors = shared_memory_descriptors();
    CHECK_EQ(arenas(ranks), can_share);

    for (int round = 0; round < 300 / world_size; round++) {
        MPI_Comm_dup(WORLD, &comms[0]);
        check_sum(comms[0], round);
        CHECK_EQ(arenas(ranks), 2 * can_share);
        MPI_Comm_free(&comms[0]);
    }
    for (int i = 0; i < LENGTH(comms); i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        check_sum(comms[i], i);
    }
    CHECK_EQ(arenas(ranks), MAX_ARENAS * can_share);

    // One that was refused gets its turn once there is room.
    for (int i = 1; i < LENGTH(comms); i++) MPI_Comm_free(&comms[i - 1]);
    for (int call = 0; call < 8; call++) check_sum(comms[LENGTH(comms) - 1], call);
    CHECK_EQ(arenas(ranks), 2 * can_share);
    MPI_Comm_free(&comms[LENGTH(comms) - 1]);
    // The transport keeps a few for itself, and may still be making them.
    CHECK(shared_memory_descriptors() <= descriptors + world_size);
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    MPI_Barrier(WORLD);
    ranks_that_run_ahead_overwrite_nothing(8);
    ranks_that_run_ahead_overwrite_nothing(40 * KIB);
    a_rank_that_waits_for_a_flag_makes_progress();
    a_short_broadcast_still_returns_at_once();
    threads_use_their_communicators_at_once();
    communicators_cost_bounded_memory();
    return test_finish();
}
