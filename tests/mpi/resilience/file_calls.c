// A rank dies in a write in atomic mode. Collective calls on its files then fail, the survivors'
// own reads and writes go on, and nobody reads what it was writing.
// @ranks 4
// @on shm tcp mixed in-memory
// @deaths 1
// @args 0
// @args 2
#include "window_file.h"

static MPI_File open_file(const char *name, int amode) {
    MPI_File file;
    amode |= MPI_MODE_RDWR | MPI_MODE_CREATE;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file));
    return file;
}

static void close_broken(MPI_File file) {
    CHECK_FAILED(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
}

static int is_one_host(void) {
    MPI_Comm host;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &size);
    MPI_Comm_free(&host);
    return size == world_size;
}

int main(int count, char **arguments) {
    mortal_start();
    CHECK_EQ(count, 2);
    int victim = atoi(arguments[1]), own = world_rank + 1, value = 0;
    // Between hosts, rank 0 keeps the locks and the shared pointer.
    int has_server = is_one_host() || victim != 0;
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    MPI_Request request;
    MPI_File plain = open_file("plain", 0), log = open_file("log", 0);
    MPI_File atomic = open_file("atomic", MPI_MODE_DELETE_ON_CLOSE);
    CHECK_OK(MPI_File_set_atomicity(atomic, 1));
    CHECK_OK(MPI_File_write_at_all(plain, 4 * world_rank, &own, 1, MPI_INT, ignore));
    await_others(victim);
    if (world_rank == victim) {
        // Such data is packed under the lock.
        MPI_Datatype strided;
        MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        MPI_File_write_at(atomic, 0, fatal_memory(), 1, strided, ignore);
        FAIL("the write has not read its data");
    }

    // These wait for the victim's lock, once it has that.
    while (SUCCEEDS(MPI_File_read_at(atomic, 4, &value, 1, MPI_INT, ignore))) usleep(1000);
    await_death(victim);
    CHECK_FAILED(MPI_File_read_at(atomic, 0, &value, 1, MPI_INT, ignore));
    CHECK_EQ(SUCCEEDS(MPI_File_write_at(atomic, 0, &own, 1, MPI_INT, ignore)), has_server);
    CHECK_EQ(SUCCEEDS(MPI_File_write_at(atomic, 8 * own, &own, 1, MPI_INT, ignore)), has_server);
    CHECK_EQ(SUCCEEDS(MPI_File_read_at(atomic, 8 * own, &value, 1, MPI_INT, ignore)), has_server);
    if (has_server) CHECK_EQ(value, own);

    CHECK_FAILED(MPI_File_write_at_all(plain, 4 * world_rank, &(int){-1}, 1, MPI_INT, ignore));
    CHECK_FAILED(MPI_File_read_at_all(plain, 4 * world_rank, &value, 1, MPI_INT, ignore));
    CHECK_OK(MPI_File_iwrite_at_all(plain, 4 * world_rank, &(int){-1}, 1, MPI_INT, &request));
    CHECK_FAILED(MPI_Wait(&request, ignore));
    CHECK_FAILED(MPI_File_write_ordered(log, &own, 1, MPI_INT, ignore));
    CHECK_FAILED(MPI_File_seek_shared(log, 40, MPI_SEEK_SET));
    CHECK_FAILED(MPI_File_set_size(plain, 0));
    CHECK_FAILED(MPI_File_set_view(plain, 4, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_at(plain, 16 + 4 * world_rank, &own, 1, MPI_INT, ignore));
    CHECK_FAILED(MPI_File_sync(plain));
    close_broken(plain);
    meet_survivors(victim, 0);
    close_broken(atomic);

    // Rank 0 closes first, and still serves the others.
    for (int rank = 0; rank < world_size; rank++) {
        if (rank == world_rank) {
            CHECK_EQ(SUCCEEDS(MPI_File_write_shared(log, &own, 1, MPI_INT, ignore)), has_server);
            close_broken(log);
        }
        meet_survivors(victim, 0);
    }

    int values[9] = {0}, logged = 0;
    read_directly("plain", values, sizeof values);
    for (int rank = 0; rank < world_size; rank++) {
        CHECK_EQ(values[rank], rank + 1);
        CHECK_EQ(values[4 + rank], rank == victim ? 0 : rank + 1);
    }
    CHECK_EQ(read_directly("log", values, sizeof values), has_server ? 12 : 0);
    for (int rank = 0; rank < world_size && has_server; rank++)
        if (rank != victim) CHECK_EQ(values[logged++], rank + 1);
    CHECK(access("atomic", F_OK) != 0);
    CHECK_FAILED(MPI_File_open(MPI_COMM_WORLD, "plain", MPI_MODE_RDONLY, MPI_INFO_NULL, &plain));
    return survivor_finish();
}
