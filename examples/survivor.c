// Lets heat spread along a rod, and goes on when ranks die.
//
//   mpicc -O2 -o survivor survivor.c
//   mpirun --with-ft ulfm -n 4 ./survivor 2 1234
//
// Each pair of arguments is a rank that kills itself, and the step at which it does. The answer
// does not depend on them. Every 100 steps, a rank saves its part of the rod and gives a copy to
// the next rank. After a death, the others share out the last saved rod and repeat the lost steps.
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi-ext.h>

enum { POINTS = 1000, STEPS = 2000, STEPS_PER_CHECKPOINT = 100 };

// A rank's part begins at index 1. The two points around it are its neighbours', or a cold end.
typedef struct {
    double at[POINTS + 2];
} Part;

typedef struct {
    int step;
    // The ranks that held the rod then.
    MPI_Group group;
    Part own, of_previous;
} Checkpoint;

static MPI_Comm comm;
static int rank, size, fatal_step = -1;

static int start_of(int owner, int owners) { return owner * POINTS / owners; }
static int length_of(int owner, int owners) {
    return start_of(owner + 1, owners) - start_of(owner, owners);
}
static int clamp(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

// These functions return 0, or the error of the first call that fails.
static int advance(Part *part, int step) {
    int length = length_of(rank, size);
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    double *u = part->at;
    if (step == fatal_step) raise(SIGKILL);
    u[0] = u[length + 1] = 0;
    int error = MPI_Sendrecv(&u[1], 1, MPI_DOUBLE, left, 0, &u[length + 1], 1, MPI_DOUBLE, right, 0,
                             comm, MPI_STATUS_IGNORE);
    if (!error)
        error = MPI_Sendrecv(&u[length], 1, MPI_DOUBLE, right, 0, &u[0], 1, MPI_DOUBLE, left, 0,
                             comm, MPI_STATUS_IGNORE);
    double before = u[0];
    for (int i = 1; i <= length; i++) {
        double here = u[i];
        u[i] = (before + 2 * here + u[i + 1]) / 4;
        before = here;
    }
    return error;
}

// A rank that has met an error revokes the communicator, which stops those that wait for it. Then
// all get the same answer.
static int all_succeeded(int error) {
    int flag = !error;
    if (error) MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag;
}

// The old checkpoint is kept until every rank has the new one.
static int run_to_checkpoint(Part *part, Checkpoint *saved, int error) {
    Checkpoint next = {.step = saved->step};
    while (!error && next.step < saved->step + STEPS_PER_CHECKPOINT)
        error = advance(part, next.step++);
    next.own = *part;
    if (!error)
        error = MPI_Sendrecv(part->at + 1, length_of(rank, size), MPI_DOUBLE, (rank + 1) % size, 1,
                             next.of_previous.at + 1, POINTS, MPI_DOUBLE, (rank + size - 1) % size,
                             1, comm, MPI_STATUS_IGNORE);
    if (!all_succeeded(error)) return 0;
    MPI_Comm_group(comm, &next.group);
    if (saved->step > 0) MPI_Group_free(&saved->group);
    *saved = next;
    return 1;
}

// Shares out each saved part among the present ranks, from its owner or else from the copy.
static int restore(Part *part, const Checkpoint *saved) {
    if (saved->step == 0) {
        for (int i = 0; i < length_of(rank, size); i++)
            part->at[1 + i] = (start_of(rank, size) + i) % 100;
        return 0;
    }
    MPI_Group present;
    int owners, error = 0, counts[size], offsets[size];
    MPI_Comm_group(comm, &present);
    MPI_Group_size(saved->group, &owners);
    for (int owner = 0; owner < owners && !error; owner++) {
        int holders[2], start = start_of(owner, owners), end = start_of(owner + 1, owners);
        MPI_Group_translate_ranks(saved->group, 2, (int[]){owner, (owner + 1) % owners}, present,
                                  holders);
        int is_dead = holders[0] == MPI_UNDEFINED;
        if (holders[is_dead] == MPI_UNDEFINED) {
            fprintf(stderr, "survivor: a part of the rod has died with its copy\n");
            MPI_Abort(comm, 1);
        }
        for (int i = 0; i < size; i++) {
            offsets[i] = clamp(start_of(i, size), start, end) - start;
            counts[i] = clamp(start_of(i + 1, size), start, end) - start - offsets[i];
        }
        const Part *source = is_dead ? &saved->of_previous : &saved->own;
        int into = clamp(start - start_of(rank, size), 0, POINTS);
        error = MPI_Scatterv(source->at + 1, counts, offsets, MPI_DOUBLE, part->at + 1 + into,
                             counts[rank], MPI_DOUBLE, holders[is_dead], comm);
    }
    MPI_Group_free(&present);
    return error;
}

// A checksum of every bit of the rod.
static int summarise(const Part *part, uint64_t *checksum) {
    *checksum = 0;
    for (int i = 0; i < length_of(rank, size); i++) {
        uint64_t bits;
        memcpy(&bits, &part->at[1 + i], sizeof bits);
        *checksum += bits * (uint64_t)(1 + start_of(rank, size) + i);
    }
    return MPI_Allreduce(MPI_IN_PLACE, checksum, 1, MPI_UINT64_T, MPI_SUM, comm);
}

// False if a rank has died.
static int solve(Checkpoint *saved, uint64_t *checksum) {
    Part part = {{0}};
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int error = restore(&part, saved);
    while (saved->step < STEPS)
        if (!run_to_checkpoint(&part, saved, error)) return 0;
    return all_succeeded(error ? error : summarise(&part, checksum));
}

int main(int argc, char **argv) {
    static Checkpoint saved;
    uint64_t checksum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i + 1 < argc; i += 2)
        if (atoi(argv[i]) == rank) fatal_step = atoi(argv[i + 1]);

    comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    while (!solve(&saved, &checksum)) {
        MPI_Comm broken = comm;
        MPIX_Comm_shrink(broken, &comm);
        if (broken != MPI_COMM_WORLD) MPI_Comm_free(&broken);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        if (rank == 0) printf("going on from step %d with %d ranks\n", saved.step, size);
    }
    if (rank == 0) printf("%d steps, checksum %016llx\n", STEPS, (unsigned long long)checksum);
    MPI_Group_free(&saved.group);
    if (comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
