// Loads MPI and other libraries as an interpreter does, in the order of its arguments:
// `local FILE`, `global FILE`, `init`, `call FUNCTION NUMBER` in the last file, and `close` of
// that. With no arguments it is a spawned child, which loads $CHILD_MPI and leaves.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *found(void *result) {
    if (!result) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    return result;
}

// Fortran's procedures take the same arguments in every ABI.
static void call(void *library, const char *name, int *first) {
    int error;
    ((void (*)(int *, int *))found(dlsym(library, name)))(first, &error);
}

int main(int argc, char **argv) {
    void *last = NULL, *mpi = NULL;
    int error, parent;
    if (argc == 1) {
        mpi = found(dlopen(getenv("CHILD_MPI"), RTLD_NOW));
        call(mpi, "mpi_init_", &error);
        call(mpi, "mpi_comm_get_parent_", &parent);
        call(mpi, "mpi_comm_disconnect_", &parent);
    }
    for (char **word = argv + 1; *word; word++) {
        if (!strcmp(*word, "local")) {
            last = found(dlopen(*++word, RTLD_NOW | RTLD_LOCAL));
        } else if (!strcmp(*word, "global")) {
            last = found(dlopen(*++word, RTLD_NOW | RTLD_GLOBAL));
        } else if (!strcmp(*word, "init")) {
            mpi = last;
            call(mpi, "mpi_init_", &error);
        } else if (!strcmp(*word, "call")) {
            ((void (*)(int))found(dlsym(last, word[1])))(atoi(word[2]));
            word += 2;
        } else if (!strcmp(*word, "close")) {
            dlclose(last);
        } else {
            return 2;
        }
    }
    call(mpi, "mpi_finalize_", &error);
    if (argc > 1) puts("finished");
}
