// The lock, the counts and the refusals.
#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>

#include "driver.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
bool is_initialized;
__thread bool is_weft_calling, is_in_host_function;

static struct count {
    const char *name;
    long value;
} counts[256];

void violation(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "libcuda stand-in: %s\n", message);
    abort();
}

void *zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) violation("the host has no memory left");
    return memory;
}

bool lists(const char *variable, const char *word) {
    size_t length = strlen(word);
    for (const char *at = getenv(variable); at && *at; at += *at == ',') {
        size_t span = strcspn(at, ",");
        if (span == length && memcmp(at, word, length) == 0) return true;
        at += span;
    }
    return false;
}

bool refuses(const char *feature) { return is_weft_calling && lists("TEST_CUDA_REFUSE", feature); }

// Names are told apart by address here, and by text when they are read.
void add_to_count(const char *name, long amount) {
    struct count *count = counts;
    while (count->name && count->name != name) count++;
    count->name = name;
    count->value += amount;
}

long cuStandInCount(const char *name) {
    long sum = 0;
    size_t length = strlen(name);
    pthread_mutex_lock(&lock);
    for (const struct count *count = counts; count->name; count++) {
        if (strncmp(count->name, name, length) != 0) continue;
        if (!count->name[length] || strcmp(count->name + length, "_v2") == 0) sum += count->value;
    }
    pthread_mutex_unlock(&lock);
    return sum;
}

static bool is_in_weft(void *code) {
    struct dl_find_object found;
    if (_dl_find_object(code, &found) != 0) return false;
    return strncmp(basename(found.dlfo_link_map->l_name), "libmpi", strlen("libmpi")) == 0;
}

struct entry enter(const char *function, void *caller) {
    is_weft_calling = is_in_weft(caller);
    pthread_mutex_lock(&lock);
    if (is_weft_calling) add_to_count(function, 1);
    return (struct entry){is_in_host_function ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS};
}

void leave(struct entry *entry) {
    (void)entry;
    pthread_mutex_unlock(&lock);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(constant)                                                                             \
    case constant:                                                                                 \
        *name = #constant;                                                                         \
        return CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_SUCCESS);
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_NOT_INITIALIZED);
        NAME(CUDA_ERROR_NO_DEVICE);
        NAME(CUDA_ERROR_INVALID_DEVICE);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
        NAME(CUDA_ERROR_INVALID_PTX);
        NAME(CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
        NAME(CUDA_ERROR_INVALID_HANDLE);
        NAME(CUDA_ERROR_NOT_FOUND);
        NAME(CUDA_ERROR_NOT_READY);
        NAME(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
        NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        NAME(CUDA_ERROR_NOT_PERMITTED);
        NAME(CUDA_ERROR_NOT_SUPPORTED);
    }
    *name = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
