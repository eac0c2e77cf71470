// Checks and test data for the C tests. docs/internals/testing.md says how to write one.
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Set by test_start.
static int world_rank = -1, world_size;

// Exits instead of calling MPI_Abort, so that it works when MPI does not.
__attribute__((noreturn, format(printf, 3, 4))) static inline void
fail_at(const char *file, int line, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d: %s\n", file, line, world_rank, message);
    exit(1);
}

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

// For integers.
#define CHECK_EQ(actual, expected)                                                                 \
    do {                                                                                           \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected);                \
        CHECK_MSG(actual_ == expected_, "%s is %lld, not %lld", #actual, actual_, expected_);      \
    } while (0)

#define CHECK_STR(actual, expected)                                                                \
    do {                                                                                           \
        const char *actual_ = (actual), *expected_ = (expected);                                   \
        CHECK_MSG(strcmp(actual_, expected_) == 0, "%s is \"%s\", not \"%s\"", #actual, actual_,   \
                  expected_);                                                                      \
    } while (0)

// The call returns an error of this class. Its object needs MPI_ERRORS_RETURN.
#define CHECK_ERROR(call, expected)                                                                \
    do {                                                                                           \
        int class_ = -1;                                                                           \
        MPI_Error_class((call), &class_);                                                          \
        CHECK_MSG(class_ == (expected), "%s gave class %d, not %s", #call, class_, #expected);     \
    } while (0)

// Initialises MPI, unless the test already has.
static inline void test_start(void) {
    int initialized;
    MPI_Initialized(&initialized);
    if (!initialized) MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
}

// Finalises MPI, and prints the line that the harness looks for.
static inline int test_finish(void) {
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    if (world_rank == 0) printf("passed on %d ranks\n", world_size);
    return 0;
}

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

// The lab's guests are emulated and slow, so tests do less there.
static inline int in_lab(void) { return getenv("TEST_LAB") != NULL; }

// Zeroed memory, never NULL.
static inline void *allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    CHECK_MSG(memory != NULL, "no memory for %zu bytes", bytes);
    return memory;
}

// No two words of a pattern are equal, so a piece that is misplaced, stale or from another
// message shows.
static inline uint64_t pattern_word(size_t index, uint64_t seed) {
    uint64_t word = (index + 1 + (seed << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ (word >> 32);
}

static inline void fill_pattern(void *buffer, size_t bytes, uint64_t seed) {
    unsigned char *to = buffer;
    size_t words = bytes / 8;
    for (size_t i = 0; i < words; i++) {
        uint64_t word = pattern_word(i, seed);
        memcpy(to + 8 * i, &word, 8);
    }
    uint64_t last = pattern_word(words, seed);
    if (bytes % 8) memcpy(to + 8 * words, &last, bytes % 8);
}

// The offset of the first word that is not the pattern's, or `bytes`.
static inline size_t pattern_holds_until(const void *buffer, size_t bytes, uint64_t seed) {
    const unsigned char *from = buffer;
    size_t words = bytes / 8;
    for (size_t i = 0; i < words; i++) {
        uint64_t word;
        memcpy(&word, from + 8 * i, 8);
        if (word != pattern_word(i, seed)) return 8 * i;
    }
    uint64_t last = pattern_word(words, seed);
    return bytes % 8 && memcmp(from + 8 * words, &last, bytes % 8) != 0 ? 8 * words : bytes;
}

#define CHECK_PATTERN(buffer, bytes, seed)                                                         \
    do {                                                                                           \
        size_t bytes_ = (size_t)(bytes), good_ = pattern_holds_until((buffer), bytes_, (seed));    \
        CHECK_MSG(good_ == bytes_, "%s is wrong from byte %zu of %zu", #buffer, good_, bytes_);    \
    } while (0)

#endif
