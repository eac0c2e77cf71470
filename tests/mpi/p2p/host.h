// What a rank takes of its host.
#ifndef HOST_H
#define HOST_H

#include <dirent.h>
#include <malloc.h>

#include "p2p.h"

// Heap only: rings and registered buffers are touched by any traffic, and have fixed sizes.
static inline size_t heap_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static inline long kib_in(const char *path, const char *field) {
    char line[256];
    long kib = -1;
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0) kib = atol(line + strlen(field));
    fclose(file);
    CHECK_MSG(kib >= 0, "%s has no %s", path, field);
    return kib;
}

static inline int mappings_named(const char *name) {
    char line[4096];
    int count = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file)) count += strstr(line, name) != NULL;
    fclose(file);
    return count;
}

static inline int open_files(void) {
    int count = 0;
    DIR *files = opendir("/proc/self/fd");
    CHECK(files != NULL);
    while (readdir(files)) count++;
    closedir(files);
    return count;
}

#endif
