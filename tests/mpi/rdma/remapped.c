// A buffer that has been sent and received gets new pages at its old address, in every possible
// way. The next message must use the new ones. The argument changes the process first.
// @ranks 2
// @on connected rxe-connected siw
// @long siw
// @abi standard
// @debian libjemalloc2
// @env WEFT_RDMA_EAGER_LIMIT=16K
// @args plain
// @args ordinary-user
// @args no-monitor
// @args jemalloc
#define _GNU_SOURCE
#include "remapped.h"

#include "../seccomp.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    if (strcmp(argv[1], "ordinary-user") == 0) limit_memlock((in_lab() ? 64 : 8) * MIB);
    if (strcmp(argv[1], "no-monitor") == 0) refuse_system_calls(SYS_userfaultfd, SYS_userfaultfd);
    if (strcmp(argv[1], "jemalloc") == 0 && !getenv("MALLOC_CONF")) {
        const char *loaded = getenv("LD_PRELOAD");
        char *both;
        CHECK(asprintf(&both, "libjemalloc.so.2 %s", loaded ? loaded : "") > 0);
        setenv("LD_PRELOAD", both, 1);
        setenv("MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0,tcache:false", 1);
        FAIL("execv gave %d", execv(argv[0], argv));
    }
    return remap_in_every_way();
}
