// external32 and a program's own representation.
// @ranks 2
// @prints passed on 2 ranks
// @prints warning: an MPI-IO call wrote nothing, because it could not convert
// @on shm
#include "file.h"

// Every second element of the file, for each of two ranks, written and read back.
static void round_trip(const char *datarep, int width, const char *expected) {
    long values[2] = {-1 - world_rank, 0x0102 + world_rank}, back[3] = {0, 0, 77};
    char bytes[32];
    MPI_Datatype filetype;
    MPI_Aint extent;
    MPI_Status status;
    MPI_File file = scratch_file(MPI_INFO_NULL);
    int size = 2, subsize = 1;
    MPI_Type_create_subarray(1, &size, &subsize, &world_rank, MPI_ORDER_C, MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 0, MPI_LONG, filetype, datarep, MPI_INFO_NULL);
    MPI_File_get_type_extent(file, filetype, &extent);
    CHECK_EQ(extent, 2 * width);
    MPI_File_write_all(file, values, 2, MPI_LONG, &status);
    CHECK_EQ(count_of(&status, MPI_LONG), 2);
    settle(file);
    CHECK_EQ(contents("data", bytes, sizeof bytes), 4 * width);
    CHECK(memcmp(bytes, expected, 4 * width) == 0);
    MPI_File_read_at(file, 0, back, 3, MPI_LONG, &status);
    CHECK_EQ(count_of(&status, MPI_LONG), 2);
    CHECK(back[0] == values[0] && back[1] == values[1] && back[2] == 77);
    MPI_Type_free(&filetype);
    MPI_File_close(&file);
}

static int refusing;

static int narrow(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position,
                  void *state) {
    CHECK(type == MPI_LONG && state == &refusing);
    for (int i = 0; i < count; i++) ((short *)file)[i] = (short)((long *)user)[position + i];
    return refusing;
}

static int widen(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position,
                 void *state) {
    CHECK(type == MPI_LONG && state == &refusing);
    for (int i = 0; i < count; i++) ((long *)user)[position + i] = ((short *)file)[i];
    return MPI_SUCCESS;
}

static int two_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) {
    CHECK(type == MPI_LONG && state == &refusing);
    *extent = 2;
    return MPI_SUCCESS;
}

int main(void) {
    test_start();
    round_trip("external32", 4, "\xff\xff\xff\xff\xff\xff\xff\xfe\0\0\1\2\0\0\1\3");
    CHECK_EQ(MPI_Register_datarep("short", widen, narrow, two_bytes, &refusing), MPI_SUCCESS);
    round_trip("short", 2, "\xff\xff\xfe\xff\2\1\3\1");

    return_errors();
    CHECK_ERROR(MPI_Register_datarep("short", widen, narrow, two_bytes, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "other", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "short", MPI_INFO_NULL);
    refusing = world_rank;
    CHECK_ERROR(MPI_File_write_all(file, &(long){1}, 1, MPI_LONG, MPI_STATUS_IGNORE),
                refusing ? MPI_ERR_CONVERSION : MPI_SUCCESS);
    MPI_File_close(&file);
    return test_finish();
}
