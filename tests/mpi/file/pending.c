// Pending nonblocking collective calls take memory for their data, and not for their chunks.
// @ranks 2
// @on shm
// @long gpu
#include "file.h"
#include <sys/resource.h>

static long peak_kib(void) {
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

// Each value lies near the end of a chunk.
static MPI_Offset place(int index) {
    return 1000000 + sizeof(int) * (index * world_size + world_rank);
}

static void many_at_once(int count) {
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Request *requests = allocate(count * sizeof *requests);
    int *values = allocate(count * sizeof *values);
    long before = peak_kib();
    for (int i = 0; i < count; i++) {
        values[i] = i * world_size + world_rank;
        MPI_File_iwrite_at_all(file, place(i), &values[i], 1, MPI_INT, &requests[i]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    memset(values, 0, count * sizeof *values);
    for (int i = 0; i < count; i++)
        MPI_File_iread_at_all(file, place(i), &values[i], 1, MPI_INT, &requests[i]);
    for (int i = count; i--;) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK_EQ(values[i], i * world_size + world_rank);
    long grown = peak_kib() - before;
    CHECK_MSG(grown < 8192 + count, "%d requests took %ld KiB", count, grown);
    MPI_File_close(&file);
    free(requests);
    free(values);
}

static void closing_waits_for_freed_requests(void) {
    MPI_Request request;
    int all[2];
    MPI_File file = open_file("data", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL);
    MPI_File_iwrite_at_all(file, world_rank * sizeof(int), &world_rank, 1, MPI_INT, &request);
    MPI_Request_free(&request);
    MPI_File_close(&file);
    CHECK_EQ(contents("data", all, sizeof all), sizeof all);
    CHECK(all[0] == 0 && all[1] == 1);
}

int main(void) {
    test_start();
    many_at_once(300);
    many_at_once(10000);
    closing_waits_for_freed_requests();
    return test_finish();
}
