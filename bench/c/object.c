// Making an object, asking it one thing, and freeing it.
#include "kernel.h"

static MPI_Group everyone;

static void open_row(const struct work *work) {
    (void)work;
    MPI_Comm_group(WORLD, &everyone);
}

static void close_row(const struct work *work) {
    (void)work;
    MPI_Group_free(&everyone);
}

static void free_comm(MPI_Comm comm, int expected_rank) {
    int found;
    MPI_Comm_rank(comm, &found);
    require(found == expected_rank, "wrong rank");
    MPI_Comm_free(&comm);
}

static void free_type(MPI_Datatype type, int expected_size) {
    int found;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &found);
    require(found == expected_size, "wrong size");
    MPI_Type_free(&type);
}

static void free_window(MPI_Win window, MPI_Aint expected_size) {
    MPI_Aint *size;
    int found;
    MPI_Win_get_attr(window, MPI_WIN_SIZE, &size, &found);
    require(found && *size == expected_size, "wrong size");
    MPI_Win_free(&window);
}

enum {
    COMM_DUP,
    COMM_IDUP,
    COMM_SPLIT,
    COMM_SPLIT_TYPE,
    COMM_CREATE,
    COMM_CREATE_GROUP,
    CART_CREATE,
    DIST_GRAPH_CREATE,
};

static void communicator(const struct work *work) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request request;
    int one = 1, before = (rank + ranks - 1) % ranks, after = (rank + 1) % ranks, expected = rank;
    switch (work->form) {
    case COMM_DUP:
        MPI_Comm_dup(WORLD, &comm);
        break;
    case COMM_IDUP:
        MPI_Comm_idup(WORLD, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case COMM_SPLIT:
        MPI_Comm_split(WORLD, 0, ranks - rank, &comm);
        expected = ranks - 1 - rank;
        break;
    case COMM_SPLIT_TYPE:
        MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
        break;
    case COMM_CREATE:
        MPI_Comm_create(WORLD, everyone, &comm);
        break;
    case COMM_CREATE_GROUP:
        MPI_Comm_create_group(WORLD, everyone, 0, &comm);
        break;
    case CART_CREATE:
        MPI_Cart_create(WORLD, 1, &ranks, &one, 0, &comm);
        break;
    case DIST_GRAPH_CREATE:
        MPI_Dist_graph_create_adjacent(WORLD, 1, &before, &one, 1, &after, &one, MPI_INFO_NULL, 0,
                                       &comm);
        break;
    }
    free_comm(comm, expected);
}

// With the collective that makes an MPI finish whatever it has put off.
static void comm_dup_and_use(const struct work *work) {
    MPI_Comm comm;
    int count = 1;
    (void)work;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    require(count == ranks, "wrong sum");
    free_comm(comm, rank);
}

static void group_incl(const struct work *work) {
    MPI_Group group;
    int found;
    (void)work;
    MPI_Group_incl(everyone, 1, &rank, &group);
    MPI_Group_rank(group, &found);
    require(found == 0, "wrong rank");
    MPI_Group_free(&group);
}

// The types have `size` doubles.
static void type_vector(const struct work *work) {
    MPI_Datatype type;
    MPI_Type_vector(work->size, 1, 3, MPI_DOUBLE, &type);
    free_type(type, 8 * work->size);
}

static void type_indexed(const struct work *work) {
    MPI_Datatype type;
    MPI_Type_create_indexed_block(work->size, 1, (const int *)work->out, MPI_DOUBLE, &type);
    free_type(type, 8 * work->size);
}

static void type_subarray(const struct work *work) {
    const int sizes[] = {work->size + 2, 6, 6}, part[] = {work->size, 1, 1}, starts[] = {1, 1, 1};
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    free_type(type, 8 * work->size);
}

static void type_struct(const struct work *work) {
    const int lengths[] = {1, work->size, 3};
    const MPI_Aint places[] = {0, 8, 8 + 8 * work->size};
    const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_CHAR};
    MPI_Datatype type;
    MPI_Type_create_struct(3, lengths, places, types, &type);
    free_type(type, 8 * work->size + 7);
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
}

static void op_create(const struct work *work) {
    MPI_Op op;
    int commutes;
    (void)work;
    MPI_Op_create(never_called, 1, &op);
    MPI_Op_commutative(op, &commutes);
    require(commutes, "wrong operation");
    MPI_Op_free(&op);
}

static void info_create(const struct work *work) {
    MPI_Info info;
    int keys;
    (void)work;
    MPI_Info_create(&info);
    MPI_Info_set(info, "access_style", "read_once");
    MPI_Info_get_nkeys(info, &keys);
    require(keys == 1, "wrong keys");
    MPI_Info_free(&info);
}

static void attribute(const struct work *work) {
    int key, found;
    void *value;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, work->out);
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    require(found && value == work->out, "wrong attribute");
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

static void request_init(const struct work *work) {
    MPI_Request request;
    MPI_Send_init(work->out, work->size, MPI_BYTE, (rank + 1) % ranks, 0, WORLD, &request);
    require(request != MPI_REQUEST_NULL, "no request");
    MPI_Request_free(&request);
}

static void alloc_mem(const struct work *work) {
    char *memory;
    MPI_Alloc_mem(work->size, MPI_INFO_NULL, &memory);
    memory[0] = memory[work->size - 1] = 1;
    MPI_Free_mem(memory);
}

static void win_create(const struct work *work) {
    MPI_Win window;
    MPI_Win_create(work->in, work->size, 1, MPI_INFO_NULL, WORLD, &window);
    free_window(window, work->size);
}

static void win_allocate(const struct work *work) {
    MPI_Win window;
    void *memory;
    MPI_Win_allocate(work->size, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    free_window(window, work->size);
}

static void file_open(const struct work *work) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    (void)work;
    int opened = MPI_File_open(WORLD, "bench.data", mode, MPI_INFO_NULL, &file);
    require(opened == MPI_SUCCESS, "cannot create bench.data in the current folder");
    MPI_File_close(&file);
}

static const struct {
    const char *name;
    void (*make_and_free)(const struct work *work);
    const char *sizes;
    int form;
} OBJECTS[] = {
    {"comm_dup", communicator, "w", COMM_DUP},
    {"comm_idup", communicator, "w", COMM_IDUP},
    {"comm_split", communicator, "w", COMM_SPLIT},
    {"comm_split_type", communicator, "w", COMM_SPLIT_TYPE},
    {"comm_create", communicator, "w", COMM_CREATE},
    {"comm_create_group", communicator, "w", COMM_CREATE_GROUP},
    {"cart_create", communicator, "w", CART_CREATE},
    {"dist_graph_create", communicator, "w", DIST_GRAPH_CREATE},
    {"comm_dup_and_use", comm_dup_and_use, "w", 0},
    {"group_incl", group_incl, "w", 0},
    {"type_vector", type_vector, "fn", 0},
    {"type_indexed", type_indexed, "fn", 0},
    {"type_subarray", type_subarray, "f", 0},
    {"type_struct", type_struct, "f", 0},
    {"op_create", op_create, "w", 0},
    {"info_create", info_create, "w", 0},
    {"attribute", attribute, "w", 0},
    {"request_init", request_init, "w", 0},
    {"alloc_mem", alloc_mem, "mx", 0},
    {"win_create", win_create, "l", 0},
    {"win_allocate", win_allocate, "l", 0},
    {"file_open", file_open, "w", 0},
};

static double made(const struct work *work, int repeats) {
    // Uneven places, for the indexed type.
    int *places = (int *)work->out;
    for (int i = 0; i < work->size; i++) places[i] = 4 * i + i % 3;
    double start = started();
    for (int i = 0; i < repeats; i++) OBJECTS[work->variant].make_and_free(work);
    return each(start, repeats);
}

static void add_kernels(void) {
    for (int i = 0; i < COUNT_OF(OBJECTS); i++)
        ADD(OBJECTS[i].name, made, OBJECTS[i].sizes, i, OBJECTS[i].form, .room = sizeof(int),
            .needs_shared_memory = OBJECTS[i].form == COMM_SPLIT_TYPE);
}

const struct family OBJECT = {"object", add_kernels, open_row, close_row, .takes_pairs = false};
