// What the tests of errors share.
#ifndef ERRORS_H
#define ERRORS_H

#include "../check.h"

#define WORLD MPI_COMM_WORLD

static inline const char *string_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length = -1;
    CHECK_EQ(MPI_Error_string(code, text, &length), MPI_SUCCESS);
    CHECK_EQ(length, strlen(text));
    return text;
}

// The call fails with this class, and its string contains `words`.
#define CHECK_SAYS(call, class, words)                                                             \
    do {                                                                                           \
        int code_ = (call);                                                                        \
        CHECK_ERROR(code_, class);                                                                 \
        CHECK_MSG(strstr(string_of(code_), words), "%s said \"%s\"", #call, string_of(code_));     \
    } while (0)

#endif
