// Prints a line and a half, and dies with no flush: `buffering [none | large | used]`.
#include <unistd.h>

#include "../../mpi/check.h"

int main(int argc, char **argv) {
    static char large[MIB];
    const char *choice = argc > 1 ? argv[1] : "";
    if (!strcmp(choice, "none")) setvbuf(stdout, NULL, _IONBF, 0);
    if (!strcmp(choice, "large")) setvbuf(stdout, large, _IOFBF, sizeof large);
    if (!strcmp(choice, "used")) printf("early ");
    test_start();
    printf("line\nhal");
    putchar('f');
    MPI_Finalize();
    _exit(0);
}
