// A fence fails everywhere after a death. An epoch of post and start fails only beside the dead
// rank, and revoking the communicator ends the wait for a living rank that has left.
// @ranks 5
// @on shm tcp mixed in-memory
// @deaths 1
#include "window_file.h"

enum { VICTIM = 0 };

int main(void) {
    mortal_start();
    MPI_Comm comm;
    MPI_Win fenced, ring;
    long *cells, *unused, own = world_rank + 1;
    MPI_Group pair = neighbours();
    int next = after(world_rank, 1), previous = after(world_rank, world_size - 1);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_OK(try_window(comm, MPI_INFO_NULL, 0, 1, &unused, &fenced));
    CHECK_OK(try_window(comm, MPI_INFO_NULL, 1, 1, &cells, &ring));
    CHECK_OK(MPI_Win_fence(0, fenced));
    die_after(VICTIM, 30);

    CHECK_OK(MPI_Win_post(pair, 0, ring));
    CHECK_OK(MPI_Win_start(pair, 0, ring));
    CHECK_EQ(SUCCEEDS(MPI_Put(&own, 1, MPI_LONG, next, 0, 1, MPI_LONG, ring)), next != VICTIM);
    int is_far = next != VICTIM && previous != VICTIM;
    CHECK_EQ(SUCCEEDS(MPI_Win_complete(ring)), is_far);
    CHECK_EQ(SUCCEEDS(MPI_Win_wait(ring)), is_far);
    CHECK_EQ(*cells, previous == VICTIM ? 0 : previous + 1);

    SUCCEEDS(MPI_Put(&own, 1, MPI_LONG, VICTIM, 0, 1, MPI_LONG, fenced));
    CHECK_FAILED(MPI_Win_fence(0, fenced));
    CHECK_FAILED(MPI_Win_fence(0, fenced));
    meet_survivors(VICTIM, 0);

    if (is_far) {
        CHECK_OK(MPI_Win_post(pair, 0, ring));
        CHECK_FAILED(MPI_Win_start(pair, 0, ring));
        CHECK_FAILED(MPI_Win_wait(ring));
    } else {
        usleep(20000);
        CHECK_OK(MPIX_Comm_revoke(comm));
    }
    free_broken(ring);
    free_broken(fenced);
    MPI_Group_free(&pair);
    MPI_Comm_free(&comm);
    return survivor_finish();
}
