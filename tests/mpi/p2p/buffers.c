// Awkward memory: unaligned, read-only, next to an unreadable page, and mapped anew at an address
// that was used before.
// @ranks 2
// @on shm two-copy tcp rxe-connected siw
// @long siw
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "p2p.h"

static uint64_t seed;

static char *map_at(void *address, size_t bytes, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    char *memory = mmap(address, bytes, protection, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

// Rank 0's buffer holds the pattern of `seed` already.
static void deliver(char *buffer, int bytes, enum arrival arrival) {
    if (world_rank == 0) {
        send_when(arrival, buffer, bytes, MPI_BYTE, 1);
    } else {
        receive_when(arrival, buffer, bytes, MPI_BYTE, 0, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, bytes, seed);
    }
    seed++;
}

static void fill_and_deliver(char *buffer, int bytes, enum arrival arrival) {
    if (world_rank == 0) fill_pattern(buffer, bytes, seed);
    deliver(buffer, bytes, arrival);
}

static void unaligned(int bytes, enum arrival arrival) {
    static const int offsets[][2] = {{1, 0}, {0, 1}, {3, 7}, {63, 9}, {4095, 4093}};
    char *memory = allocate(bytes + 4096);
    for (int i = 0; i < LENGTH(offsets); i++)
        fill_and_deliver(memory + offsets[i][world_rank], bytes, arrival);
    free(memory);
}

// A copy that rounds its length up or its start down crashes here.
static void between_unreadable_pages(int bytes, enum arrival arrival) {
    size_t page = sysconf(_SC_PAGESIZE), usable = (bytes / page + 1) * page;
    char *reserved = map_at(NULL, usable + 2 * page, PROT_NONE);
    char *start = map_at(reserved + page, usable, PROT_READ | PROT_WRITE);
    fill_and_deliver(start, bytes, arrival);
    fill_and_deliver(start + usable - bytes, bytes, arrival);
    munmap(reserved, usable + 2 * page);
}

static void read_only(int bytes, enum arrival arrival) {
    char *buffer = map_at(NULL, bytes + 1, PROT_READ | PROT_WRITE);
    if (world_rank == 0) {
        fill_pattern(buffer, bytes, seed);
        CHECK_EQ(mprotect(buffer, bytes + 1, PROT_READ), 0);
    }
    deliver(buffer, bytes, arrival);
    munmap(buffer, bytes + 1);
}

// Like a program's constants: file pages that have never been touched, and cannot be written.
static void read_only_file(int bytes, enum arrival arrival) {
    char *contents = new_pattern(bytes, world_rank == 0 ? seed : seed + 1);
    if (world_rank == 0) {
        int file = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
        CHECK(file >= 0);
        CHECK_EQ(write(file, contents, bytes), bytes);
        char *buffer = mmap(NULL, bytes + 1, PROT_READ, MAP_PRIVATE, file, 0);
        CHECK(buffer != MAP_FAILED);
        close(file);
        deliver(buffer, bytes, arrival);
        munmap(buffer, bytes + 1);
    } else {
        deliver(contents, bytes, arrival);
    }
    free(contents);
}

// A registration that outlived its mapping would read or write the old pages.
static void mapped_again(int bytes, enum arrival arrival) {
    char *buffer = map_at(NULL, bytes + 1, PROT_READ | PROT_WRITE);
    fill_and_deliver(buffer, bytes, arrival);

    CHECK_EQ(munmap(buffer, bytes + 1), 0);
    CHECK(map_at(buffer, bytes + 1, PROT_READ | PROT_WRITE) == buffer);
    fill_and_deliver(buffer, bytes, arrival);

    CHECK(map_at(buffer, bytes + 1, PROT_READ | PROT_WRITE) == buffer);
    fill_and_deliver(buffer, bytes, arrival);

    CHECK_EQ(madvise(buffer, bytes + 1, MADV_DONTNEED), 0);
    fill_and_deliver(buffer, bytes, arrival);
    munmap(buffer, bytes + 1);
}

int main(void) {
    test_start();
    for (int protocol = 0; protocol < PROTOCOLS; protocol++) {
        int bytes = PROTOCOL_SIZES[protocol];
        for (enum arrival arrival = EXPECTED; arrival <= UNEXPECTED; arrival++) {
            unaligned(bytes, arrival);
            between_unreadable_pages(bytes, arrival);
            read_only(bytes, arrival);
            read_only_file(bytes, arrival);
            mapped_again(bytes, arrival);
        }
    }
    return test_finish();
}
