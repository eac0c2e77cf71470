// A large nonblocking transfer returns before its system call does, and goes on outside MPI.
// @ranks 2
// @on shm
#include "file.h"
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PIECE = 100000, PIECES = 4 };

// Stands in for the C library's function. Each write waits for leave, and tells when it has ended.
static sem_t may_write, has_written;

ssize_t pwrite64(int fd, const void *bytes, size_t length, int64_t offset) {
    sem_wait(&may_write);
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, length, offset);
    sem_post(&has_written);
    return written;
}

int main(void) {
    test_start();
    sem_init(&may_write, 0, 0);
    sem_init(&has_written, 0, 0);
    char *out = allocate(PIECES * PIECE), *in = allocate(PIECES * PIECE);
    fill_pattern(out, PIECES * PIECE, world_rank);
    MPI_Offset start = (MPI_Offset)world_rank * PIECES * PIECE;
    MPI_Request requests[PIECES];
    MPI_Status statuses[PIECES];
    int done;

    MPI_File file = open_file("data", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL);
    MPI_File_seek(file, start, MPI_SEEK_SET);
    for (int i = 0; i < PIECES; i++)
        MPI_File_iwrite(file, out + i * PIECE, PIECE, MPI_BYTE, &requests[i]);
    MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    sem_post(&may_write);
    sem_wait(&has_written);
    MPI_Wait(&requests[0], &statuses[0]);
    CHECK_EQ(count_of(&statuses[0], MPI_BYTE), PIECE);
    // Closing waits for writes whose requests were freed.
    for (int i = 1; i < PIECES; i++) MPI_Request_free(&requests[i]);
    for (int i = 1; i < PIECES; i++) sem_post(&may_write);
    MPI_File_close(&file);

    file = open_file("data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    for (int i = 0; i < PIECES; i++)
        (i % 2 ? MPI_File_iread_at : MPI_File_iread_at_all)(file, start + i * PIECE, in + i * PIECE,
                                                            PIECE, MPI_BYTE, &requests[i]);
    MPI_Waitall(PIECES, requests, statuses);
    for (int i = 0; i < PIECES; i++) CHECK_EQ(count_of(&statuses[i], MPI_BYTE), PIECE);
    CHECK_PATTERN(in, PIECES * PIECE, world_rank);
    MPI_File_close(&file);
    free(out);
    free(in);
    return test_finish();
}
