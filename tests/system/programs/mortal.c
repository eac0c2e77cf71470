// Usage: mortal HOW VICTIM...
// The victims die as HOW says. Each other rank waits until it knows that, trades numbers with the
// other survivors, and prints how many they are. With `wait`, the victims talk to the others until
// something else kills them, or until the file `spare` exists.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_RANKS = 64, GREETING, TALK, SUM };
static int rank, size, is_victim[MAX_RANKS], is_dead[MAX_RANKS];
static const char *how;

static int is(const char *word) { return strcmp(how, word) == 0; }

static long long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

// Returns the peer's number, or -1 if the call fails.
static int trade(int peer, int tag, int number) {
    int failed = MPI_Sendrecv_replace(&number, 1, MPI_INT, peer, tag, peer, tag, MPI_COMM_WORLD,
                                      MPI_STATUS_IGNORE);
    return failed ? -1 : number;
}

static void die(MPI_Comm pair) {
    printf("rank %d dies at %lld\n", rank, milliseconds());
    fflush(stdout);
    if (is("exit") || is("absent")) exit(0);
    if (is("term")) raise(SIGTERM);
    if (is("crash")) raise(SIGSEGV);
    if (is("abort-self")) MPI_Abort(MPI_COMM_SELF, 7);
    if (is("abort-world")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (is("abort-pair") || is("error-pair")) {
        // The other of the pair has to be killed.
        if (rank % 2 == 0) sleep(100);
        if (is("abort-pair")) MPI_Abort(pair, 7);
        MPI_Comm_set_errhandler(pair, MPI_ERRORS_ABORT);
        MPI_Send(NULL, 0, MPI_INT, 99, 0, pair);
    }
    // A child that keeps this process's descriptors open.
    if (is("fork") && fork() == 0) {
        while (access("spare", F_OK) != 0) usleep(10000);
        _exit(0);
    }
    raise(SIGKILL);
}

static void talk_until_spared(void) {
    for (int round = 0, is_spared = 0; !is_spared; round++) {
        is_spared = access("spare", F_OK) == 0 || round == 5000;
        for (int peer = 0; peer < size; peer++)
            if (!is_victim[peer]) trade(peer, TALK, is_spared);
        usleep(20000);
    }
}

static void await_deaths(void) {
    int is_settled[MAX_RANKS] = {0};
    for (int is_open = 1; is_open;) {
        is_open = 0;
        for (int peer = 0; peer < size; peer++) {
            if (!is_victim[peer] || is_settled[peer]) continue;
            int answer = trade(peer, TALK, 0);
            is_dead[peer] = answer < 0;
            is_settled[peer] = answer != 0;
            is_open |= answer == 0;
        }
    }
    printf("rank %d knows at %lld\n", rank, milliseconds());
}

int main(int argc, char **argv) {
    how = argv[1];
    for (int word = 2; word < argc; word++) is_victim[atoi(argv[word])] = 1;
    int is_early = is("early") || is("absent");
    if (is_early && is_victim[rank = atoi(getenv("PMI_RANK"))]) die(MPI_COMM_NULL);

    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm pair = MPI_COMM_NULL;
    if (strstr(how, "pair")) MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &pair);
    if (!is("at-once"))
        for (int peer = 0; peer < size; peer++) trade(peer, GREETING, 0);
    if (is("wait")) printf("rank %d is ready as %d\n", rank, getpid());

    if (is("finalizing")) {
        // The others are in MPI_Finalize by then.
        if (is_victim[rank] && usleep(200000) == 0) die(pair);
        return MPI_Finalize();
    }
    if (!is_victim[rank]) await_deaths();
    else if (is("wait")) talk_until_spared();
    else die(pair);
    if (is("deadlock")) MPI_Recv(NULL, 0, MPI_INT, rank, SUM, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    int living = 0;
    for (int peer = 0; peer < size; peer++) {
        if (is_dead[peer]) continue;
        int number = trade(peer, SUM, rank);
        // A victim that was spared has not waited for the others.
        if (number < 0 && is_victim[rank] && is_victim[peer]) continue;
        if (number != peer) MPI_Abort(MPI_COMM_WORLD, 99);
        living++;
    }
    if (MPI_Finalize() != MPI_SUCCESS) return 98;
    printf("rank %d is one of %d survivors\n", rank, living);
    return 0;
}
