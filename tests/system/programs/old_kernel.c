// Runs a command as if on Linux 3.13: every system call that came later answers ENOSYS.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../mpi/seccomp.h"

int main(int count, char **words) {
    // Numbers are given out in order, and the one after finit_module's came with 3.14.
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYS_finit_module, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    CHECK(count > 1);
    install_filter(rules, LENGTH(rules), 0);
    CHECK(syscall(SYS_memfd_create, "probe", 0) == -1 && errno == ENOSYS);
    execvp(words[1], words + 1);
    FAIL("cannot run %s: %s", words[1], strerror(errno));
}
