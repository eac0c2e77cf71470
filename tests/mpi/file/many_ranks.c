// Above 64 ranks, collective I/O is right, and a rank talks to few others than its aggregators.
// @ranks 67
// @on shm mixed
// @abi standard
#include "../check.h"

#define ROWS 300

static long count_peers(void) {
    int provided, index, count;
    unsigned long long peers;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQ(MPI_T_pvar_get_index("weft_peers", MPI_T_PVAR_CLASS_LEVEL, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    CHECK_EQ(MPI_T_pvar_read(session, handle, &peers), MPI_SUCCESS);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return (long)peers;
}

// Each rank has one column of a matrix, which takes several rounds.
static void check_columns(MPI_File file, const char *aggregators, int seed) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "16384");
    MPI_Info_set(info, "cb_nodes", aggregators);
    MPI_Datatype column;
    MPI_Type_create_resized(MPI_LONG, 0, world_size * sizeof(long), &column);
    MPI_Type_commit(&column);
    long values[ROWS], row[world_size];
    for (int i = 0; i < ROWS; i++) values[i] = seed + i * world_size + world_rank;
    MPI_File_set_view(file, world_rank * sizeof(long), MPI_LONG, column, "native", info);
    MPI_File_write_at_all(file, 0, values, ROWS, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    memset(values, 0, sizeof values);
    MPI_File_read_at_all(file, 0, values, ROWS, MPI_LONG, MPI_STATUS_IGNORE);
    for (int i = 0; i < ROWS; i++) CHECK_EQ(values[i], seed + i * world_size + world_rank);
    MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "native", info);
    MPI_File_read_at(file, world_rank * world_size, row, world_size, MPI_LONG, MPI_STATUS_IGNORE);
    for (int i = 0; i < world_size; i++) CHECK_EQ(row[i], seed + world_rank * world_size + i);
    MPI_Type_free(&column);
    MPI_Info_free(&info);
}

static void check_ordered(MPI_File file) {
    long values[3] = {world_rank, world_rank, world_rank}, first = -1, before = 0;
    for (int rank = 0; rank < world_rank; rank++) before += 1 + rank % 3;
    MPI_File_write_ordered(file, values, 1 + world_rank % 3, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_read_at(file, before, &first, 1, MPI_LONG, MPI_STATUS_IGNORE);
    CHECK_EQ(first, world_rank);
}

int main(void) {
    test_start();
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "matrix", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    check_columns(file, "2", 1);
    // The aggregators and the leaders of collectives talk to many.
    int has_many_peers = count_peers() > world_size / 2, with_many_peers;
    MPI_Allreduce(&has_many_peers, &with_many_peers, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_MSG(with_many_peers <= 4, "%d ranks have talked to most others", with_many_peers);
    check_columns(file, "7", 2);
    check_ordered(file);
    MPI_File_close(&file);
    return test_finish();
}
