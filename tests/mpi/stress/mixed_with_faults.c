// The same while ranks are stopped, TCP connections are reset, copies between processes become
// forbidden, and the device in memory misreports its reads. The argument is a seed.
// @ranks 2 5
// @on shm two-copy tcp mixed in-memory rxe siw
// @long siw
// @abi standard
// @args 3
// @prints passed on
#define _GNU_SOURCE
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/wait.h>

#include "../seccomp.h"
#include "mixed.h"

static void stop_briefly(void) {
    pid_t rank = getpid(), stopper = fork();
    CHECK(stopper >= 0);
    if (stopper == 0) {
        kill(rank, SIGSTOP);
        usleep(20000);
        _exit(kill(rank, SIGCONT));
    }
    CHECK_EQ(waitpid(stopper, NULL, 0), stopper);
}

// Only this rank's own sockets. What they hold is lost, and the peer gets a reset.
static void reset_connections(void) {
    // Weft moves them past select's range, if the limit allows.
    for (int descriptor = 3; descriptor < FD_SETSIZE + 100; descriptor++) {
        struct tcp_info info;
        socklen_t length = sizeof info;
        int held = dup(descriptor);
        if (held < 0) continue;
        if (getsockopt(held, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
            info.tcpi_state == TCP_ESTABLISHED && whim(2))
            CHECK_EQ(
                connect(held, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)),
                0);
        close(held);
    }
}

static void strike(void) {
    int fault = whim(in_lab() ? 4 : 12 * world_size);
    if (fault == 0) stop_briefly();
    if (fault == 1) reset_connections();
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    // The device in memory makes such copies itself.
    int may_refuse_copies = access("/run/verbs", F_OK) != 0, rounds = in_lab() ? 10 : 120;
    setenv("TEST_VERBS_FAULTS", "60", 1);
    mixed_start(atoi(argv[1]));
    for (int round = 0; round < rounds; round++) {
        int refuses = may_refuse_copies && round == rounds / 2 + world_rank;
        mixed_round(refuses ? refuse_single_copy : strike);
    }
    return mixed_finish();
}
