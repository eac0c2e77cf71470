// Random views, memory layouts and hints, in each form of call, against a plain map of the file.
// @ranks 1 3 4
// @on shm mixed
#include "file.h"

enum { CASES = 48, MOST = 6000, HOLE = 0xee };

// The same sequence on every rank.
static int choose(int below) {
    static size_t drawn;
    return (int)(pattern_word(drawn++, 7) % (uint64_t)below);
}

static void set_hint(MPI_Info info, const char *key, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    MPI_Info_set(info, key, text);
}

static MPI_Info random_hints(void) {
    const char *choices[] = {"automatic", "true", "true", "false"};
    MPI_Info info = one_hint("collective_buffering", choices[choose(4)]);
    set_hint(info, "cb_buffer_size", 200 + choose(2000));
    set_hint(info, "cb_block_size", 1 + choose(300));
    set_hint(info, "cb_nodes", 1 + choose(world_size));
    return info;
}

// Deals a tile's bytes out in runs to the ranks and to nobody, and returns this rank's filetype.
static MPI_Datatype random_filetype(int *owner, int tile) {
    int lengths[MOST], starts[MOST], runs = 0, longest = 1 + choose(60);
    for (int at = 0; at < tile;) {
        int rank = choose(world_size + 1), length = 1 + choose(longest);
        if (length > tile - at) length = tile - at;
        if (rank == world_rank) starts[runs] = at, lengths[runs++] = length;
        while (length--) owner[at++] = rank;
    }
    MPI_Datatype indexed, filetype;
    MPI_Type_indexed(runs, lengths, starts, MPI_BYTE, &indexed);
    MPI_Type_create_resized(indexed, 0, tile, &filetype);
    MPI_Type_free(&indexed);
    MPI_Type_commit(&filetype);
    return filetype;
}

static int transfer(MPI_File file, int form, int writing, int offset, void *data, int count,
                    MPI_Datatype type) {
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
#define EITHER(before, after, ...)                                                                 \
    (writing ? MPI_File_##before##write##after(file, __VA_ARGS__)                                  \
             : MPI_File_##before##read##after(file, __VA_ARGS__))
    int own_pointer = form % 2;
    if (own_pointer) MPI_File_seek(file, offset, MPI_SEEK_SET);
    switch (form) {
    case 0:
        EITHER(, _at, offset, data, count, type, &status);
        break;
    case 1:
        EITHER(, , data, count, type, &status);
        break;
    case 2:
        EITHER(, _at_all, offset, data, count, type, &status);
        break;
    case 3:
        EITHER(, _all, data, count, type, &status);
        break;
    case 4:
        EITHER(i, _at, offset, data, count, type, &request);
        break;
    case 5:
        EITHER(i, , data, count, type, &request);
        break;
    case 6:
        EITHER(i, _at_all, offset, data, count, type, &request);
        break;
    case 7:
        EITHER(i, _all, data, count, type, &request);
        break;
    case 8:
        EITHER(, _at_all_begin, offset, data, count, type), EITHER(, _at_all_end, data, &status);
        break;
    default:
        EITHER(, _all_begin, data, count, type), EITHER(, _all_end, data, &status);
    }
    if (form >= 4 && form < 8) MPI_Wait(&request, &status);
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    if (own_pointer) CHECK_EQ(position, offset + count);
    return count_of(&status, type);
}

static void one_case(MPI_File file) {
    static unsigned char expected[MOST], actual[MOST + 1], data[3 * MOST];
    static int owner[MOST], own[MOST];
    int size = 1000 + choose(MOST - 1000), tile = 1 + choose(size), displacement = choose(100);
    int from = displacement + choose(size / 3), to = size - choose(size / 3),
        stride = 1 + 2 * choose(2);
    MPI_Datatype filetype = random_filetype(owner, tile), memory;
    MPI_Type_create_resized(MPI_BYTE, 0, stride, &memory);
    MPI_Type_commit(&memory);

    memset(expected, HOLE, size);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_set_size(file, size);
    if (world_rank == 0) MPI_File_write_at(file, 0, expected, size, MPI_BYTE, MPI_STATUS_IGNORE);
    settle(file);

    // Each rank writes its bytes between `from` and `to`.
    int visible = 0, first = 0, count = 0;
    for (int at = displacement; at < size; at++) {
        int rank = owner[(at - displacement) % tile], written = at >= from && at < to;
        if (written && rank < world_size) expected[at] = (unsigned char)(at % 199 + rank);
        if (rank != world_rank) continue;
        own[visible++] = at;
        first += at < from;
        if (written) data[stride * count++] = expected[at];
    }
    MPI_Info info = random_hints();
    MPI_File_set_view(file, displacement, MPI_BYTE, filetype, "native", info);
    MPI_Info_free(&info);
    CHECK_EQ(transfer(file, choose(10), 1, first, data, count, memory), count);
    settle(file);
    CHECK_EQ(contents("data", actual, sizeof actual), size);
    for (int at = 0; at < size; at++) CHECK_MSG(actual[at] == expected[at], "byte %d is wrong", at);

    // Then it asks for more than the file has.
    int type_size, present = visible - first;
    MPI_Type_size(filetype, &type_size);
    memset(data, 0xff, sizeof data);
    CHECK_EQ(transfer(file, choose(10), 0, first, data, type_size ? MOST : 0, memory), present);
    for (int i = 0; i < LENGTH(data); i++)
        CHECK_EQ(data[i],
                 i % stride || i / stride >= present ? 0xff : expected[own[first + i / stride]]);

    MPI_Offset position;
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &position);
    CHECK_EQ(position, visible);
    MPI_File_get_byte_offset(file, first, &position);
    if (present) CHECK_EQ(position, own[first]);
    MPI_Type_free(&filetype);
    MPI_Type_free(&memory);
}

// Rounds follow the data and not the distance between its ends, and several calls may be pending.
static void sparse_and_pending(MPI_File file) {
    MPI_Datatype filetype;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int data[4] = {world_rank, world_rank + 10, world_rank + 20, world_rank + 30}, back[4];
    MPI_Type_create_hvector(4, 1, (MPI_Aint)3 << 30, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    MPI_Info info = one_hint("collective_buffering", "true");
    MPI_File_set_view(file, 4 * world_rank, MPI_INT, filetype, "native", info);
    MPI_Info_free(&info);
    MPI_Type_free(&filetype);
    MPI_File_iwrite_all(file, data, 2, MPI_INT, &requests[0]);
    MPI_File_iwrite_all(file, data + 2, 2, MPI_INT, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_File_read_at_all(file, 0, back, 4, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(back, data, sizeof data) == 0);
}

int main(void) {
    test_start();
    MPI_File file = scratch_file(MPI_INFO_NULL);
    for (int i = 0; i < CASES; i++) one_case(file);
    sparse_and_pending(file);
    MPI_File_close(&file);
    check_nothing_is_left();
    return test_finish();
}
