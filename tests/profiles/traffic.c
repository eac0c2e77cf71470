// Moves checked data between all ranks: small messages, large ones, and through a window.
#include "../mpi/rdma/rdma.h"

// The emulated guests are too slow for large messages between all pairs of a larger job.
enum { MOST_FOR_ALL_PAIRS = 4, WINDOW_BYTES = 200000 };

static void greet_everyone(void) {
    for (int distance = 1; distance < world_size; distance++) {
        char buffer[200];
        int from = (world_rank + world_size - distance) % world_size;
        fill_pattern(buffer, sizeof buffer, world_rank);
        MPI_Sendrecv_replace(buffer, sizeof buffer, MPI_BYTE, (world_rank + distance) % world_size,
                             0, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, sizeof buffer, from);
    }
}

static void use_a_window(void) {
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    struct {
        int64_t counter;
        char data[WINDOW_BYTES];
    } *base = allocate(sizeof *base);
    char *ours = allocate(WINDOW_BYTES);
    int64_t one = 1, before;
    MPI_Win window;
    base->counter = 0;
    fill_pattern(ours, WINDOW_BYTES, world_rank);
    MPI_Win_create(base, sizeof *base, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(ours, WINDOW_BYTES, MPI_BYTE, next, sizeof one, WINDOW_BYTES, MPI_BYTE, window);
    MPI_Fetch_and_op(&one, &before, MPI_INT64_T, 0, 0, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_PATTERN(base->data, WINDOW_BYTES, previous);
    CHECK_EQ(base->counter, world_rank == 0 ? world_size : 0);
    MPI_Win_free(&window);
    free(base);
    free(ours);
}

static int logs_a_connection(void) {
    char line[256];
    int found = 0;
    snprintf(line, sizeof line, "%s.node%d", getenv("TEST_PROFILE_LOG"), lab_node());
    FILE *log = fopen(line, "r");
    CHECK(log != NULL);
    while (fgets(line, sizeof line, log)) found |= strncmp(line, "connected", 9) == 0;
    fclose(log);
    return found;
}

// Keeps the pairs between the hosts busy until each host's log shows a connection, and a little
// longer, so that the rest of the job can use it.
static void await_connections(void) {
    for (int round = 0, is_connected = 0; !is_connected; round++) {
        CHECK_MSG(round < 100, "a busy pair got no connection");
        is_connected = logs_a_connection();
        MPI_Allreduce(MPI_IN_PLACE, &is_connected, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        pass_messages(world_size / 2, NULL);
    }
}

int main(int argc, char **argv) {
    test_start();
    greet_everyone();
    if (argc > 1 && strcmp(argv[1], "briefly") == 0) return test_finish();
    if (getenv("TEST_AWAITS_CONNECTIONS")) await_connections();
    // More queue pairs are made in the background, once large messages have begun.
    for (int round = 0; argc > 1 && strcmp(argv[1], "at_length") == 0 && round < 4; round++) {
        pass_messages(1, NULL);
        usleep(500000);
    }
    if (world_size > MOST_FOR_ALL_PAIRS) {
        pass_messages(world_size / 2, NULL);
        return test_finish();
    }
    for (int distance = 1; distance < world_size; distance++) pass_messages(distance, NULL);
    use_a_window();
    return test_finish();
}
