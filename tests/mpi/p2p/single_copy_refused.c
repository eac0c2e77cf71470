// Large messages arrive, with no warning, where the kernel forbids copies between processes:
// from the start, for one end only, or from the middle of the job.
// @ranks 2
// @on shm
// @args from-start
// @args one-rank
// @args midway
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "p2p.h"

// Restricts this process only, as a container's default profile would.
static void refuse_single_copy(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {LENGTH(rules), rules};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);

    char byte = 0;
    struct iovec piece = {&byte, 1};
    CHECK(process_vm_readv(getpid(), &piece, 1, &piece, 1, 0) == -1 && errno == EPERM);
}

static void exchange_large_messages(uint64_t seed) {
    int peer = 1 - world_rank;
    for (int bytes = 64 * KIB + 1; (size_t)bytes < 32 * MIB; bytes *= 4) {
        struct outbox outbox = outbox_for(1);
        post_pattern(&outbox, bytes, peer, 0, seed + world_rank);
        receive_pattern(bytes, peer, 0, seed + peer);
        finish_sends(&outbox);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    if (strcmp(argv[1], "from-start") == 0) refuse_single_copy();
    test_start();
    if (strcmp(argv[1], "one-rank") == 0 && world_rank == 1) refuse_single_copy();
    exchange_large_messages(10);
    if (strcmp(argv[1], "midway") == 0) refuse_single_copy();
    exchange_large_messages(20);
    return test_finish();
}
