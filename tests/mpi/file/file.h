// Shared by the tests of files.
#include "../check.h"
#include <dirent.h>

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

static inline void check_nothing_is_left(void) {
    DIR *directory = opendir(".");
    CHECK(directory != NULL);
    for (const struct dirent *entry; (entry = readdir(directory));)
        CHECK_MSG(strcmp(entry->d_name, "data") && strncmp(entry->d_name, ".weft", 5), "%s is left",
                  entry->d_name);
    closedir(directory);
}
