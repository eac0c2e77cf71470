// Shared by the tests of files.
#include "../check.h"
#include <dirent.h>
#include <fnmatch.h>

// Errors are fatal, since most calls in a test are not checked one by one.
static inline MPI_File open_file(const char *name, int amode, MPI_Info info) {
    MPI_File file;
    CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, name, amode, info, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static inline MPI_File scratch_file(MPI_Info info) {
    return open_file("data", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, info);
}

static inline MPI_Info one_hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

// Makes every rank's writes visible to all, in the standard's way.
static inline void settle(MPI_File file) {
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
}

// Reads the file without MPI, and returns its length.
static inline size_t contents(const char *name, void *bytes, size_t room) {
    FILE *stream = fopen(name, "rb");
    CHECK(stream != NULL);
    size_t length = fread(bytes, 1, room, stream);
    fclose(stream);
    return length;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline int sum_over_ranks(int count) {
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return count;
}

static inline void check_hint(MPI_File file, const char *key, const char *expected) {
    MPI_Info used;
    char value[32] = "";
    int found = 0;
    MPI_File_get_info(file, &used);
    MPI_Info_get_string(used, key, &(int){sizeof value}, value, &found);
    MPI_Info_free(&used);
    CHECK_MSG(strcmp(value, expected) == 0, "%s is \"%s\", not \"%s\"", key, value, expected);
}

static inline void check_none_named(const char *pattern) {
    DIR *directory = opendir(".");
    CHECK(directory != NULL);
    for (const struct dirent *entry; (entry = readdir(directory));)
        CHECK_MSG(fnmatch(pattern, entry->d_name, 0), "%s is there", entry->d_name);
    closedir(directory);
}

static inline void check_nothing_is_left(void) { check_none_named("data"); }

// A strided write takes many system calls, so only a lock keeps a reader from seeing a mixture.
static inline void contend_atomically(MPI_File file, int rounds) {
    int values[500], atomic;
    MPI_Datatype filetype;
    MPI_Request request;
    MPI_Type_vector(LENGTH(values), 1, 2, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &atomic);
    CHECK(atomic);
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < LENGTH(values); i++) values[i] = round * world_size + world_rank;
        if (round % 2) {
            (round % 8 == 1 ? MPI_File_iwrite_at_all : MPI_File_iwrite_at)(
                file, 0, values, LENGTH(values), MPI_INT, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            (round % 8 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, values, LENGTH(values),
                                                                    MPI_INT, MPI_STATUS_IGNORE);
        }
        MPI_File_read_at(file, 0, values, LENGTH(values), MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH(values); i++) CHECK_EQ(values[i], values[0]);
    }
}
