// Runs a command as if 2,048 CPUs were possible: the kernel refuses a smaller affinity mask.
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../mpi/seccomp.h"

int main(int count, char **words) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_getaffinity, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 2048 / 8, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    cpu_set_t usual;
    CHECK(count > 1);
    install_filter(rules, LENGTH(rules), 0);
    CHECK(sched_getaffinity(0, sizeof usual, &usual) == -1 && errno == EINVAL);
    execvp(words[1], words + 1);
    FAIL("cannot run %s: %s", words[1], strerror(errno));
}
