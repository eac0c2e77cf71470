// A sender that stops in the middle of writing to an inbox delays no other sender's messages.
// @ranks 3
// @on inbox
// @timeout 60
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>

#include "p2p.h"

// One frame of two pages, and many times as many others as the inbox has cells for.
enum { BYTES = 8000, MESSAGES = 1000, STALLED = 0, OTHERS_ARRIVED = 1 };

static char *guard;

static void stall(int signal) {
    (void)signal;
    leave_mark(STALLED);
    await_mark(OTHERS_ARRIVED);
    mprotect(guard, getpagesize(), PROT_READ);
}

// The copy into the cell faults half way.
static void send_and_stall(void) {
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    guard = pages + page;
    fill_pattern(guard - BYTES / 2, BYTES, 1);
    CHECK(signal(SIGSEGV, stall) != SIG_ERR && mprotect(guard, page, PROT_NONE) == 0);
    MPI_Send(guard - BYTES / 2, BYTES, MPI_BYTE, 0, 0, WORLD);
}

int main(void) {
    test_start();
    if (world_rank == 0) {
        await_signal_from(1);
        for (int i = 0; i < MESSAGES; i++) receive_pattern(BYTES, 2, 0, i);
        leave_mark(OTHERS_ARRIVED);
        receive_pattern(BYTES, 1, 0, 1);
    } else if (world_rank == 1) {
        signal_to(0);
        send_and_stall();
    } else {
        await_mark(STALLED);
        for (int i = 0; i < MESSAGES; i++) send_pattern(BYTES, 0, 0, i);
    }
    return test_finish();
}
