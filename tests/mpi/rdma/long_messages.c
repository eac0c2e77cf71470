// Under the default settings a long message is copied, read in pieces or read whole, by what the
// device measures and by how often each end has used its buffer. Every mix must arrive whole.
// @ranks 2
// @on in-memory connected rxe-connected siw
// @long siw
// @abi standard
// @args plain
// @args no-monitor
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>

#include "rdma.h"

#include "../seccomp.h"

static char *map_at(char *address, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    char *memory = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void pass(char *buffer, int bytes, int from) {
    static uint64_t seed;
    seed++;
    if (world_rank == from) {
        fill_pattern(buffer, bytes, seed);
        MPI_Send(buffer, bytes, MPI_BYTE, 1 - from, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, bytes, seed);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    if (strcmp(argv[1], "no-monitor") == 0) refuse_system_calls(SYS_userfaultfd, SYS_userfaultfd);
    test_start();
    MPI_Barrier(MPI_COMM_WORLD);
    int bytes = (in_lab() ? 1 : 6) * MIB + 1234;
    char *reused = map_at(NULL, bytes + 1);
    // A bit for each rank: whether it takes a new buffer.
    for (int mix = 0; mix < 4; mix++) {
        for (int turn = 0; turn < 4; turn++) {
            char *buffer = mix >> world_rank & 1 ? map_at(NULL, bytes + 1) : reused;
            pass(buffer + 1, bytes, turn % 2);
        }
        map_at(reused, bytes + 1);
    }
    return test_finish();
}
