// A hint that guards data or privacy is followed, or is an error on every rank.
// @ranks 3
// @on shm
// @prints passed on 3 ranks
// @prints the hint file_perm is "private", but must be octal digits
#include "file.h"
#include <sys/stat.h>
#include <unistd.h>

enum { CREATE = MPI_MODE_WRONLY | MPI_MODE_CREATE };

static int permissions(void) {
    struct stat status;
    CHECK_EQ(stat("data", &status), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return status.st_mode & 0777;
}

static int permissions_after(int amode, const char *hint) {
    MPI_Info info = one_hint("file_perm", hint);
    MPI_File file = open_file("data", amode, info);
    MPI_Info_free(&info);
    int bits = permissions();
    MPI_File_close(&file);
    return bits;
}

static void refused(const char *key, const char *value) {
    MPI_File file;
    MPI_Info info = one_hint(world_rank == 1 ? key : "none", value);
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "data", CREATE, info, &file), MPI_ERR_INFO_VALUE);
    CHECK(access("data", F_OK) != 0);
    MPI_Barrier(MPI_COMM_WORLD);
    file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_info(file, info), MPI_ERR_INFO_VALUE);
    MPI_File_close(&file);
    MPI_Info_free(&info);
}

int main(void) {
    test_start();
    umask(022);
    int scratch = CREATE | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(permissions_after(scratch, "rw-------"), 0600);
    CHECK_EQ(permissions_after(scratch, "-rw-r-----"), 0640);
    CHECK_EQ(permissions_after(scratch, " 600 "), 0600);
    CHECK_EQ(permissions_after(scratch, "0666"), 0644);
    CHECK_EQ(permissions_after(scratch, "r--------"), 0400);
    CHECK_EQ(permissions_after(scratch, world_rank == 2 ? "0600" : "0644"), 0600);
    const char *nonsense[] = {"private", "384", "17777", "rw-----", "wr-------", "drw-------"};
    for (int i = 0; i < LENGTH(nonsense); i++) refused("file_perm", nonsense[i]);
    refused("sync_on_close", "always");

    // A file that is there already loses permissions before it is written, and never gains any.
    CHECK_EQ(permissions_after(CREATE, "0644"), 0644);
    CHECK_EQ(permissions_after(MPI_MODE_RDONLY, "0600"), 0644);
    CHECK_EQ(permissions_after(CREATE, "0600"), 0600);
    CHECK_EQ(permissions_after(CREATE, "0644"), 0600);
    return test_finish();
}
