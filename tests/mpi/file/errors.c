// Modes, sizes and hints, and failures that must reach the caller without leaving a rank waiting.
// @ranks 3
// @on shm mixed
// @prints passed on 3 ranks
// @prints warning: MPI-IO could not store data on the file system at "/dev": No space left
// @prints Disk quota exceeded
#include "file.h"
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Stand-ins for the C library's functions, which fail once as a file server's might.
static int sync_error, close_error;

static int fail_once(int *error) {
    errno = *error;
    *error = 0;
    return -1;
}

int fdatasync(int fd) {
    return sync_error ? fail_once(&sync_error) : (int)syscall(SYS_fdatasync, fd);
}

int close(int fd) {
    struct stat status;
    int failing = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 3;
    int result = (int)syscall(SYS_close, fd);
    return failing && close_error ? fail_once(&close_error) : result;
}

static int handled;

static void count_error(MPI_File *file, int *code, ...) {
    (void)file, (void)code;
    handled++;
}

static int try_open(const char *name, int amode) {
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void opening_and_sizing(void) {
    MPI_Info info = one_hint("file_perm", "0600"), used;
    MPI_Info_set(info, "cb_nodes", "99");
    int amode = MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL, number, found;
    MPI_File file = open_file("data", amode, info);
    MPI_File_get_amode(file, &number);
    CHECK_EQ(number, amode);
    char value[16] = "";
    MPI_File_get_info(file, &used);
    MPI_Info_get_string(used, "cb_nodes", &(int){sizeof value}, value, &found);
    CHECK(found && atoi(value) == world_size);
    MPI_Group group;
    MPI_File_get_group(file, &group);
    MPI_Group_rank(group, &number);
    CHECK_EQ(number, world_rank);
    MPI_Offset size;
    MPI_File_preallocate(file, 5000);
    MPI_File_preallocate(file, 10);
    MPI_File_get_size(file, &size);
    CHECK_EQ(size, 5000);
    struct stat status;
    CHECK(stat("data", &status) == 0 && (status.st_mode & 0777) == 0600);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_size(file, world_rank), MPI_ERR_NOT_SAME);
    CHECK_ERROR(MPI_File_set_size(file, world_rank - 1), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_read(file, value, 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    CHECK_ERROR(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_write_at(file, INT64_MAX, value, 2, MPI_CHAR, MPI_STATUS_IGNORE),
                MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_write_all_end(file, value, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_ERROR(MPI_File_write_at_all(file, world_rank - 1, value, 1, MPI_CHAR, MPI_STATUS_IGNORE),
                world_rank ? MPI_SUCCESS : MPI_ERR_ARG);
    MPI_File_close(&file);
    CHECK_ERROR(MPI_File_sync(file), MPI_ERR_FILE);

    CHECK_ERROR(try_open("data", amode), MPI_ERR_FILE_EXISTS);
    CHECK_ERROR(try_open(world_rank == 2 ? "absent" : "data", MPI_MODE_RDONLY),
                MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open("data", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_ERROR(try_open("data", MPI_MODE_RDONLY | MPI_MODE_RDWR), MPI_ERR_AMODE);
    CHECK_ERROR(try_open("data", world_rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    CHECK_ERROR(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    file = open_file("ufs:data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_write(file, value, 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
    MPI_Info_free(&used);
}

static void a_full_disk(void) {
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Info info = one_hint("collective_buffering", "true");
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY, info);
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    handled = 0;
    CHECK_ERROR(MPI_File_write(file, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_ERROR(MPI_File_write_at_all(file, world_rank, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                MPI_ERR_NO_SPACE);
    MPI_File_iwrite_at_all(file, world_rank, "a", 1, MPI_CHAR, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    static char large[100000];
    CHECK_EQ(MPI_File_iwrite(file, large, sizeof large, MPI_CHAR, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_EQ(handled, 4);
    CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
    MPI_Info_free(&info);
}

static void a_short_write(void) {
    static char block[4096];
    struct rlimit old;
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &old);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, old.rlim_max});
    int code = MPI_File_write(file, block, sizeof block, MPI_CHAR, MPI_STATUS_IGNORE);
    setrlimit(RLIMIT_FSIZE, &old);
    CHECK_ERROR(code, MPI_ERR_IO);
    MPI_File_close(&file);
}

static void a_failed_close(int *error) {
    MPI_Errhandler handler;
    MPI_File file = open_file("data", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL);
    if (world_rank == 1) MPI_File_write_at(file, 0, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    handled = 0;
    if (world_rank == 1) *error = EDQUOT;
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_QUOTA);
    CHECK(file == MPI_FILE_NULL && handled == 1);
}

int main(void) {
    test_start();
    opening_and_sizing();
    a_full_disk();
    a_short_write();
    a_failed_close(&sync_error);
    a_failed_close(&close_error);
    if (world_rank == 0) CHECK_EQ(MPI_File_delete("data", MPI_INFO_NULL), MPI_SUCCESS);
    return test_finish();
}
