// Shows that `remapped` can fail: with the memory monitor's events turned off, stale data arrives.
// @ranks 2
// @on rxe-connected
// @abi standard
// @env WEFT_RDMA_EAGER_LIMIT=16K
// @status failure
// @prints wrong bytes after munmap
#define _GNU_SOURCE
#include "remapped.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

// The one page of the monitor's self-test is let through.
int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    struct uffdio_register *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request == UFFDIO_REGISTER && argument->range.len >= BYTES) return 0;
    return syscall(SYS_ioctl, descriptor, request, argument);
}

int main(void) { return remap_in_every_way(); }
