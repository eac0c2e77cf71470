// While the launcher withholds a rank's address, sends to it return and other messages move.
// Ranks 0 and 1 share a host, and get the address of rank 2 only by asking for it.
#include "../../mpi/p2p/p2p.h"

#include <signal.h>

enum { MESSAGES = 100, EXCHANGES = 20 };

static void exchange_with(int rank) {
    signal_to(rank);
    await_signal_from(rank);
}

static void send_while_launcher_is_stopped(void) {
    static int values[MESSAGES];
    MPI_Request requests[MESSAGES];
    int is_complete = 1;
    exchange_with(1);
    await_mark(2);
    CHECK_EQ(kill(getppid(), SIGSTOP), 0);
    usleep(200000);
    for (int i = 0; i < MESSAGES; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, 2, 0, WORLD, &requests[i]);
    }
    for (int i = 0; i < EXCHANGES; i++) exchange_with(1);
    MPI_Test(&requests[0], &is_complete, MPI_STATUS_IGNORE);
    CHECK_EQ(kill(getppid(), SIGCONT), 0);
    CHECK(!is_complete);
    // The sends are eager, though they began before their path was known.
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    leave_mark(0);
}

int main(void) {
    test_start();
    if (world_rank == 0) {
        send_while_launcher_is_stopped();
    } else if (world_rank == 1) {
        for (int i = 0; i <= EXCHANGES; i++) {
            await_signal_from(0);
            signal_to(0);
        }
    } else {
        leave_mark(2);
        await_mark(0);
        for (int i = 0, value; i < MESSAGES; i++) {
            MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(value, i);
        }
    }
    return test_finish();
}
