// For tests in which the kernel refuses or traps a system call. They define _GNU_SOURCE.
#ifndef SECCOMP_H
#define SECCOMP_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

// Restricts the calling thread and whatever it starts, or with SECCOMP_FILTER_FLAG_TSYNC every
// thread of this process.
static inline void install_filter(struct sock_filter *rules, int count, unsigned flags) {
    struct sock_fprog filter = {count, rules};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter), 0);
}

// Gives two system calls one SECCOMP_RET_ action, and all others another.
static inline void filter_system_calls(int first, int second, unsigned action, unsigned otherwise,
                                       unsigned flags) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
        BPF_STMT(BPF_RET | BPF_K, action),
    };
    install_filter(rules, LENGTH(rules), flags);
}

// Restricts this process only, as a container's default profile would.
static inline void refuse_system_calls(int first, int second) {
    filter_system_calls(first, second, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW,
                        SECCOMP_FILTER_FLAG_TSYNC);
}

static inline void refuse_single_copy(void) {
    refuse_system_calls(SYS_process_vm_readv, SYS_process_vm_writev);
    char byte = 0;
    struct iovec piece = {&byte, 1};
    CHECK(process_vm_readv(getpid(), &piece, 1, &piece, 1, 0) == -1 && errno == EPERM);
}

#endif
