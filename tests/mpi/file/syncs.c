// Closing a written file syncs it, once for the host and after every rank's writes.
// @ranks 4
// @on shm mixed
#include "file.h"
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Stands in for the C library's function.
static int syncs, bytes_synced;

int fdatasync(int fd) {
    struct stat status;
    CHECK_EQ(fstat(fd, &status), 0);
    syncs++;
    bytes_synced += (int)status.st_size;
    return (int)syscall(SYS_fdatasync, fd);
}

// The last rank writes the end of the file, late. Rank 0 writes nothing.
static MPI_File written_file(int amode, const char *sync_on_close) {
    MPI_Info info = one_hint(sync_on_close ? "sync_on_close" : "none", sync_on_close ?: "none");
    if (world_rank == 0) remove("data");
    MPI_File file = open_file("data", MPI_MODE_WRONLY | MPI_MODE_CREATE | amode, info);
    MPI_Info_free(&info);
    if (world_rank == world_size - 1) usleep(20000);
    if (world_rank != 0) MPI_File_write_at(file, world_rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    return file;
}

static void close_with_syncs(MPI_File file, int expected) {
    MPI_File_close(&file);
    CHECK_EQ(sum_over_ranks(syncs), expected);
    CHECK_EQ(sum_over_ranks(bytes_synced), expected * world_size);
    syncs = bytes_synced = 0;
}

int main(void) {
    test_start();
    close_with_syncs(written_file(0, NULL), 1);
    close_with_syncs(open_file("data", MPI_MODE_RDWR, MPI_INFO_NULL), 0);
    close_with_syncs(written_file(MPI_MODE_DELETE_ON_CLOSE, NULL), 0);
    close_with_syncs(written_file(0, "1"), 1);
    close_with_syncs(written_file(0, "True"), 1);
    close_with_syncs(written_file(0, "false"), 0);
    close_with_syncs(written_file(0, "0"), 0);

    MPI_File file = written_file(0, NULL);
    check_hint(file, "sync_on_close", "true");
    MPI_File_sync(file);
    CHECK_EQ(sum_over_ranks(syncs), 1);
    close_with_syncs(file, 1);
    return test_finish();
}
