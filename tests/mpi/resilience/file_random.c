// A rank dies at a random moment while a file is opened, written together, and closed. Every call
// ends, a write that succeeded is in the file, and the file holds nothing that no rank gave.
// @ranks 4
// @on shm tcp mixed in-memory
// @deaths 1
#include "window_file.h"

enum { RANKS = 4, WORDS = 600, RECORD = 50, MOST_ROUNDS = 100000 };

// In each round, the ranks' words interleave in a part of their own. None is 0.
static long word_at(long index) { return index + 1; }

static int write_together(MPI_File file, int round, int *written) {
    long out[WORDS], in[WORDS], first = (long)round * WORDS * RANKS + world_rank;
    for (int i = 0; i < WORDS; i++) out[i] = word_at(first + (long)i * RANKS);
    MPI_Datatype strided;
    MPI_Request request;
    MPI_Type_create_resized(MPI_LONG, 0, RANKS * sizeof(long), &strided);
    MPI_Type_commit(&strided);
    int is_done = SUCCEEDS(
        MPI_File_set_view(file, first * sizeof(long), MPI_LONG, strided, "native", MPI_INFO_NULL));
    MPI_Type_free(&strided);
    if (is_done && round % 2 == 0)
        is_done = SUCCEEDS(MPI_File_write_at_all(file, 0, out, WORDS, MPI_LONG, MPI_STATUS_IGNORE));
    else if (is_done)
        is_done = SUCCEEDS(MPI_File_iwrite_at_all(file, 0, out, WORDS, MPI_LONG, &request)) &&
                  SUCCEEDS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    *written += is_done;
    is_done =
        is_done && SUCCEEDS(MPI_File_read_at_all(file, 0, in, WORDS, MPI_LONG, MPI_STATUS_IGNORE));
    CHECK(!is_done || memcmp(in, out, sizeof in) == 0);
    return is_done;
}

// All ranks overwrite one record, in many system calls, and never read a mixture.
static int contend(MPI_File file) {
    long record[RECORD];
    for (int i = 0; i < RECORD; i++) record[i] = world_rank;
    if (!SUCCEEDS(MPI_File_write_at(file, 0, record, RECORD, MPI_LONG, MPI_STATUS_IGNORE)) ||
        !SUCCEEDS(MPI_File_read_at(file, 0, record, RECORD, MPI_LONG, MPI_STATUS_IGNORE)))
        return 0;
    for (int i = 0; i < RECORD; i++) CHECK_EQ(record[i], record[0]);
    return 1;
}

static int append(MPI_File file, int *appended) {
    long own = word_at(world_rank);
    int is_done = SUCCEEDS(MPI_File_write_shared(file, &own, 1, MPI_LONG, MPI_STATUS_IGNORE));
    *appended += is_done;
    is_done =
        is_done && SUCCEEDS(MPI_File_write_ordered(file, &own, 1, MPI_LONG, MPI_STATUS_IGNORE));
    *appended += is_done;
    return is_done;
}

static int try_open(const char *name, int amode, MPI_File *file) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "3");
    MPI_Info_set(info, "cb_buffer_size", "4096");
    MPI_Info_set(info, "sync_on_close", "false");
    int code =
        MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR | MPI_MODE_CREATE | amode, info, file);
    MPI_Info_free(&info);
    return SUCCEEDS(code);
}

static void check_files(int rounds, int written, int appended) {
    size_t count = (size_t)(rounds + 2) * WORDS * RANKS;
    long *words = allocate(count * sizeof(long));
    read_directly("data", words, count * sizeof(long));
    for (size_t i = 0; i < count; i++) {
        int is_promised = (int)(i % RANKS) == world_rank && i < (size_t)written * WORDS * RANKS;
        if (is_promised || words[i] != 0) CHECK_EQ(words[i], word_at(i));
    }
    count = read_directly("log", words, count * sizeof(long)) / sizeof(long);
    for (size_t i = 0; i < count; i++) appended -= words[i] == word_at(world_rank);
    // The write that failed may be there too.
    CHECK(appended == 0 || appended == -1);
    free(words);
}

int main(void) {
    mortal_start();
    MPI_File log, record, data;
    MPI_Datatype sparse;
    MPI_Type_create_resized(MPI_LONG, 0, 2 * sizeof(long), &sparse);
    MPI_Type_commit(&sparse);
    CHECK(try_open("log", 0, &log) && try_open("record", 0, &record));
    CHECK_OK(MPI_File_set_view(record, 0, MPI_LONG, sparse, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_set_atomicity(record, 1));
    int victim = random_below(RANKS), delay = 1 + random_below(60000);
    await_others(victim);
    if (world_rank == victim) die_in(delay);

    int round = 0, written = 0, appended = 0;
    for (int is_whole = 1; is_whole && try_open("data", 0, &data); round++) {
        CHECK(round < MOST_ROUNDS);
        // No rank is known to have its handle yet.
        SUCCEEDS(MPI_File_get_position_shared(data, &(MPI_Offset){0}));
        is_whole =
            write_together(data, round, &written) && contend(record) && append(log, &appended);
        is_whole &= SUCCEEDS(MPI_File_close(&data));
    }
    await_death(victim);
    contend(record);
    CHECK_FAILED(MPI_File_close(&record));
    CHECK_FAILED(MPI_File_close(&log));
    meet_survivors(victim, 0);
    check_files(round, written, appended);
    MPI_Type_free(&sparse);
    return survivor_finish();
}
