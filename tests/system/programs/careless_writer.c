// careless_writer CASE
//
// `shared` and `own` write more than the disk holds, to one file or to one each, and go on as a
// program that checks nothing would. `preallocate` is for a file system without `fallocate`.
#define _GNU_SOURCE
#include "../../mpi/file/file.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { AMODE = MPI_MODE_WRONLY | MPI_MODE_CREATE };
static char bytes[3 * MIB];

static void overfill(MPI_Comm comm, const char *name) {
    MPI_File file;
    MPI_Request request;
    MPI_Offset start = world_rank * sizeof bytes;
    CHECK_EQ(MPI_File_open(comm, name, AMODE, MPI_INFO_NULL, &file), MPI_SUCCESS);
    CHECK_ERROR(MPI_File_write_at(file, start, bytes, sizeof bytes, MPI_CHAR, MPI_STATUS_IGNORE),
                MPI_ERR_NO_SPACE);
    MPI_File_iwrite_at_all(file, start, bytes, sizeof bytes, MPI_CHAR, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_ERROR(MPI_File_preallocate(file, 100 * MIB), MPI_ERR_NO_SPACE);
    MPI_File_close(&file);
}

static void overfill_twice(const char *name) {
    overfill(MPI_COMM_SELF, name);
    overfill(MPI_COMM_SELF, name);
}

static void preallocate(void) {
    struct stat status;
    MPI_File file = open_file("data", AMODE, MPI_INFO_NULL);
    int fd = open("data", O_WRONLY);
    CHECK(fallocate(fd, 0, 0, 1) == -1 && errno == EOPNOTSUPP);
    close(fd);
    // Each rank's data is followed by a hole.
    fill_pattern(bytes, 5000, world_rank);
    MPI_File_write_at(file, world_rank * MIB, bytes, 5000, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_preallocate(file, 100);
    MPI_File_preallocate(file, sizeof bytes - 1);
    MPI_File_close(&file);
    CHECK_EQ(contents("data", bytes, sizeof bytes), sizeof bytes - 1);
    for (int rank = 0; rank < world_size; rank++) {
        CHECK_PATTERN(bytes + rank * MIB, 5000, rank);
        memset(bytes + rank * MIB, 0, 5000);
    }
    for (size_t i = 0; i < sizeof bytes; i++) CHECK_EQ(bytes[i], 0);
    CHECK(stat("data", &status) == 0 && (size_t)status.st_blocks * 512 >= sizeof bytes);
}

int main(int count, char **words) {
    char name[32];
    test_start();
    CHECK(count == 2);
    snprintf(name, sizeof name, "data%d", world_rank);
    if (strcmp(words[1], "shared") == 0) overfill(MPI_COMM_WORLD, "data");
    else if (strcmp(words[1], "own") == 0) overfill_twice(name);
    else preallocate();
    return test_finish();
}
