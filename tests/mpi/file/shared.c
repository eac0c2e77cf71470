// The shared file pointer, sequential files and atomic mode, with no file lock and no side file.
// @ranks 1 4
// @on shm mixed
#define _GNU_SOURCE
#include "file.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Stands in for the C library's function.
int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    CHECK_MSG(command != F_OFD_SETLKW && command != F_OFD_SETLK, "a file is locked");
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

enum { RECORDS = 50 };

static MPI_Offset shared_position(MPI_File file) {
    MPI_Offset position;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_position_shared(file, &position);
    MPI_Barrier(MPI_COMM_WORLD);
    return position;
}

static void independent_and_ordered_calls_share_one_pointer(void) {
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Request request;
    MPI_Status status;
    int total = RECORDS * world_size, ordered = world_size * (world_size - 1) / 2;
    int *all = allocate((total + ordered) * sizeof(int)), *seen = allocate(total * sizeof(int));
    MPI_File_set_view(file, 8, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int record = RECORDS * world_rank; record < RECORDS * (world_rank + 1); record += 2) {
        int next = record + 1;
        MPI_File_write_shared(file, &record, 1, MPI_INT, &status);
        MPI_File_iwrite_shared(file, &next, 1, MPI_INT, &request);
        MPI_Wait(&request, &status);
    }
    // Rank r adds r copies of its number.
    for (int i = 0; i < world_rank; i++) all[i] = world_rank;
    MPI_File_write_ordered(file, all, world_rank, MPI_INT, &status);
    CHECK_EQ(shared_position(file), total + ordered);
    settle(file);
    MPI_File_read_at_all(file, 0, all, total + ordered, MPI_INT, &status);
    for (int i = 0; i < total; i++) CHECK_EQ(seen[all[i]]++, 0);
    for (int rank = 0, at = total; rank < world_size; rank++)
        for (int i = 0; i < rank; i++) CHECK_EQ(all[at++], rank);

    int record;
    MPI_File_seek_shared(file, -ordered - world_size, MPI_SEEK_END);
    MPI_File_read_ordered_begin(file, &record, 1, MPI_INT);
    MPI_File_read_ordered_end(file, &record, &status);
    CHECK_EQ(record, all[total - world_size + world_rank]);
    MPI_File_seek_shared(file, -total, MPI_SEEK_CUR);
    if (world_rank == world_size - 1) {
        MPI_File_read_shared(file, &record, 1, MPI_INT, &status);
        CHECK_EQ(record, all[0]);
    }
    CHECK_EQ(shared_position(file), 1);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    CHECK_EQ(shared_position(file), 0);
    MPI_File_close(&file);
    free(all);
    free(seen);
}

static void a_sequential_file_is_appended_to(void) {
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char datarep[MPI_MAX_DATAREP_STRING];
    MPI_File file = open_file("data", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL);
    MPI_File_write_ordered(file, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    int amode = MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE;
    file = open_file("data", amode, MPI_INFO_NULL);
    MPI_File_write_shared(file, "de", 2, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "internal", MPI_INFO_NULL);
    MPI_File_get_view(file, &displacement, &etype, &filetype, datarep);
    CHECK(displacement == 5 * world_size && etype == MPI_INT && filetype == MPI_INT);
    CHECK_STR(datarep, "internal");
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_seek(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_File_close(&file);
}

static void atomic_accesses_never_mix(void) {
    MPI_File file = scratch_file(MPI_INFO_NULL);
    contend_atomically(file, 40);
    MPI_File_close(&file);
}

// Rank 0 holds the pointer and the locks. It stays out of MPI until the others are done with both.
static void the_others_go_on_while_rank_0_computes(void) {
    int record = world_rank;
    MPI_Request request;
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    MPI_File_iwrite_shared(file, &record, 1, MPI_INT, &request);
    struct stat status = {0};
    off_t total = (1 + (world_size - 1) * (1 + RECORDS)) * (off_t)sizeof record;
    while (world_rank == 0 && status.st_size < total) {
        usleep(1000);
        CHECK_EQ(stat("data", &status), 0);
    }
    for (int i = 0; world_rank != 0 && i < RECORDS; i++)
        MPI_File_write_shared(file, &record, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(shared_position(file), total);
    check_none_named(".weft*");
    MPI_File_close(&file);
}

int main(void) {
    test_start();
    independent_and_ordered_calls_share_one_pointer();
    a_sequential_file_is_appended_to();
    atomic_accesses_never_mix();
    the_others_go_on_while_rank_0_computes();
    check_nothing_is_left();
    return test_finish();
}
