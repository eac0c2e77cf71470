// two_mounts CASE DIRECTORY [TYPE]
//
// Even ranks work in DIRECTORY/0 and odd ones in DIRECTORY/1. With TYPE, `statfs` reports that
// number.
#define _GNU_SOURCE
#include "../../mpi/file/file.h"
#include "../../mpi/seccomp.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { UPDATE = MPI_MODE_RDWR | MPI_MODE_CREATE, RECORDS = 20 };

static long pretended_type;

static void answer_statfs(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    struct statfs *answer = (struct statfs *)machine->gregs[REG_RSI];
    machine->gregs[REG_RAX] = 0;
#else
    struct statfs *answer = (struct statfs *)machine->regs[1];
    machine->regs[0] = 0;
#endif
    *answer = (struct statfs){.f_type = pretended_type};
}

// Weft makes this system call without the C library.
static void pretend_type(long type) {
    pretended_type = type;
    struct sigaction action = {.sa_sigaction = answer_statfs, .sa_flags = SA_SIGINFO};
    CHECK_EQ(sigaction(SIGSYS, &action, NULL), 0);
    filter_system_calls(SYS_fstatfs, SYS_statfs, SECCOMP_RET_TRAP, SECCOMP_RET_ALLOW, 0);
}

// Stand-ins for the C library's functions.
static int locks, creations, syncs, writes, delays_layout;
static long long last_lock, misaligned_writes, block = 1;

#define LAST_ARGUMENT(type, name, after)                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, after);                                                                    \
    type name = va_arg(arguments, type);                                                           \
    va_end(arguments)

int fcntl(int fd, int command, ...) {
    LAST_ARGUMENT(struct flock *, range, command);
    if (command == F_OFD_SETLKW && range->l_type != F_UNLCK) locks++, last_lock = range->l_start;
    return (int)syscall(SYS_fcntl, fd, command, range);
}

int open64(const char *path, int flags, ...) {
    LAST_ARGUMENT(int, mode, flags);
    creations += (flags & O_CREAT) != 0;
    if (flags & O_CREAT) delays_layout = (flags & O_NOCTTY) && (flags & O_ASYNC);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int fdatasync(int fd) {
    syncs++;
    return (int)syscall(SYS_fdatasync, fd);
}

ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t offset) {
    writes++;
    misaligned_writes += offset % block != 0;
    return syscall(SYS_pwrite64, fd, bytes, length, offset);
}

// Lustre gives this size whatever the stripes are. So might GPFS, whose blocks it would be.
int statx(int directory, const char *path, int flags, unsigned mask, struct statx *status) {
    int result = (int)syscall(SYS_statx, directory, path, flags, mask, status);
    if (result == 0) status->stx_blksize = 4 << 20;
    return result;
}

// The start of Lustre's lov_user_md_v1.
static struct layout {
    uint32_t magic, pattern, object[4], size;
    uint16_t count, first;
} layout = {.size = 3 << 20, .count = 1};

int ioctl(int fd, unsigned long request, ...) {
    LAST_ARGUMENT(struct layout *, given, request);
    int is_set = request == _IOW('f', 154, long);
    if (!is_set && request != _IOW('f', 155, long))
        return (int)syscall(SYS_ioctl, fd, request, given);
    CHECK_EQ(given->magic, 0x0bd10bd0);
    if (is_set) {
        errno = delays_layout ? EINVAL : EEXIST;
        if (!delays_layout || given->size % 65536) return -1;
        CHECK_EQ(given->first, 0xffff);
        layout = *given;
    }
    *given = layout;
    return 0;
}

static int record(int round, int index) { return 1 + round * 1000 + index; }

// The ranks' records share pages, and each host has the old ones in its cache.
static void exchange_records(MPI_File file) {
    int all[RECORDS * 4 + 4];
    MPI_Status status;
    MPI_Offset size;
    CHECK(world_size <= 4);
    for (int round = 0; round < 3; round++) {
        int count = (RECORDS - 2 + round) * world_size;
        for (int i = world_rank; i < count; i += world_size)
            (round == 1 ? MPI_File_write_at_all : MPI_File_write_at)(
                file, i * sizeof(int), &(int){record(round, i)}, 1, MPI_INT, &status);
        settle(file);
        MPI_File_get_size(file, &size);
        CHECK_EQ(size, count * sizeof(int));
        MPI_File_read_at(file, 0, all, LENGTH(all), MPI_INT, &status);
        CHECK_EQ(count_of(&status, MPI_INT), count);
        for (int i = 0; i < count; i++) CHECK_EQ(all[i], record(round, i));
        settle(file);
    }
}

static void append_records(MPI_File file) {
    int all[RECORDS * 4], seen[RECORDS * 4] = {0};
    for (int i = 0; i < RECORDS; i++)
        MPI_File_write_shared(file, &(int){world_rank * RECORDS + i}, 1, MPI_INT,
                              MPI_STATUS_IGNORE);
    settle(file);
    MPI_File_read_at_all(file, 0, all, RECORDS * world_size, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < RECORDS * world_size; i++)
        CHECK(all[i] < RECORDS * world_size && seen[all[i]]++ == 0);
    settle(file);
}

static void right_data(void) {
    // This host now remembers that there is no such file.
    CHECK(access("data", F_OK) != 0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File file = open_file("data", UPDATE, MPI_INFO_NULL);
    exchange_records(file);
    append_records(file);
    contend_atomically(file, 3);
    CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
}

static void coherent(void) {
    right_data();
    CHECK_EQ(sum_over_ranks(locks), 0);
    CHECK_EQ(sum_over_ranks(creations), 1);
    syncs = 0;
    MPI_File file = open_file("data", UPDATE, MPI_INFO_NULL);
    MPI_File_write_at(file, world_rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    if (pretended_type) CHECK_EQ(syncs, world_rank < 2);
}

static void nfs(void) {
    long long all[4];
    right_data();
    MPI_File file = open_file("data", UPDATE, MPI_INFO_NULL);
    locks = 0;
    MPI_File_sync(file);
    CHECK_EQ(locks, 1);
    MPI_Allgather(&last_lock, 1, MPI_LONG_LONG, all, 1, MPI_LONG_LONG, MPI_COMM_WORLD);
    for (int rank = 0; rank < world_rank; rank++)
        CHECK_MSG(all[rank] != last_lock, "two ranks lock byte %lld to sync", last_lock);
    MPI_File_close(&file);
}

static MPI_File open_alone(const char *name, int amode) {
    MPI_File file;
    CHECK_EQ(MPI_File_open(MPI_COMM_SELF, name, amode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    return file;
}

// Every rank has a handle of its own.
static void apart(void) {
    MPI_File file = open_alone("data", UPDATE);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    exchange_records(file);
    MPI_File_close(&file);
}

// Separate handles write records that share pages, some of them longer than a page.
static void shared_pages(void) {
    static char bytes[4 * RECORDS * 5000];
    for (int length = 1; length <= 5000; length += 4999) {
        MPI_File file = open_alone("data", UPDATE);
        MPI_Barrier(MPI_COMM_WORLD);
        int writes_before = writes;
        memset(bytes, 1 + world_rank, length);
        for (int i = world_rank; i < RECORDS * world_size; i += world_size)
            CHECK_EQ(
                MPI_File_write_at(file, i * length, bytes, length, MPI_CHAR, MPI_STATUS_IGNORE),
                MPI_SUCCESS);
        CHECK_EQ(writes - writes_before, RECORDS);
        CHECK_EQ(syncs, 0);
        CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
        syncs = 0;
        MPI_Barrier(MPI_COMM_WORLD);
        int total = RECORDS * world_size * length;
        CHECK_EQ(contents("../server/data", bytes, sizeof bytes), total);
        for (int i = 0; i < total; i++) CHECK_EQ(bytes[i], 1 + i / length % world_size);
    }
}

static void no_direct_writes(void) {
    char name[] = {'a' + world_rank, 0}, byte;
    MPI_File file = open_alone(name, UPDATE);
    CHECK_ERROR(MPI_File_write(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_IO);
    MPI_File_close(&file);
    file = open_alone(name, UPDATE | MPI_MODE_UNIQUE_OPEN);
    CHECK_EQ(MPI_File_write(file, "y", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
    CHECK(contents(name, &byte, 1) == 1 && byte == 'y');
}

// A host reads a file, which the other then replaces with a longer one.
static void reopened(void) {
    char text[8];
    MPI_File file;
    MPI_Status status;
    for (int length = 1; length < 4; length++) {
        if (world_rank == 0) {
            MPI_File_open(MPI_COMM_SELF, "data", UPDATE, MPI_INFO_NULL, &file);
            MPI_File_write(file, "abcdef" + length, length, MPI_CHAR, &status);
            CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
        }
        file = open_file("data", MPI_MODE_RDONLY, MPI_INFO_NULL);
        MPI_File_read(file, text, sizeof text, MPI_CHAR, &status);
        CHECK(count_of(&status, MPI_CHAR) == length && !memcmp(text, "abcdef" + length, length));
        MPI_File_close(&file);
    }
}

static void refused(int class) {
    MPI_File file;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "data", UPDATE, MPI_INFO_NULL, &file), class);
}

static void no_locks(void) { refused(MPI_ERR_UNSUPPORTED_OPERATION); }
static void missing(void) { refused(MPI_ERR_NO_SUCH_FILE); }

// Each host's file holds the host's number, twice over.
static void copies(void) {
    char digit;
    MPI_Info info = one_hint("collective_buffering", "true");
    refused(MPI_ERR_NOT_SAME);
    MPI_File file = open_file("data", MPI_MODE_RDONLY, info);
    MPI_File_read_at_all(file, world_rank / 2, &digit, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_EQ(digit, '0' + world_rank % 2);
    MPI_File_close(&file);
    MPI_Info_free(&info);
}

static void stale_size(void) {
    MPI_File file = open_file("data", UPDATE, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_File_write_at(file, world_rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_IO);
}

// The aggregators' writes start on the boundaries of `expected` bytes.
static void write_in_blocks(MPI_File file, long long expected) {
    int length = (int)(expected / world_size * 3);
    char *bytes = allocate(length);
    MPI_Datatype filetype;
    MPI_Type_vector(length / 1024, 1024, 1024 * world_size, MPI_BYTE, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 1024 * world_rank, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    block = expected;
    MPI_File_write_all(file, bytes, length, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK_EQ(misaligned_writes, 0);
    MPI_File_close(&file);
    free(bytes);
}

static void stripes(void) {
    write_in_blocks(open_file("default", UPDATE, MPI_INFO_NULL), 3 << 20);
    MPI_Info info = one_hint("striping_factor", "8");
    MPI_Info_set(info, "striping_unit", "196608");
    MPI_File file = open_file("data", UPDATE, info);
    if (world_rank == 0) CHECK(layout.count == 8 && layout.size == 196608);
    check_hint(file, "striping_factor", "8");
    check_hint(file, "striping_unit", "196608");
    write_in_blocks(file, 196608);
    MPI_Info_set(info, "striping_unit", "1000");
    file = open_file("odd", UPDATE, info);
    MPI_File_close(&file);
    MPI_Info_free(&info);
}

static void large_blocks(void) {
    MPI_File file = open_file("data", UPDATE, MPI_INFO_NULL);
    check_hint(file, "cb_block_size", "4194304");
    write_in_blocks(file, 4 << 20);
}

int main(int count, char **words) {
#define CASE(name)                                                                                 \
    { #name, name }
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(right_data),      CASE(coherent), CASE(nfs),          CASE(apart),
                 CASE(reopened),        CASE(no_locks), CASE(missing),      CASE(copies),
                 CASE(stale_size),      CASE(stripes),  CASE(large_blocks), CASE(shared_pages),
                 CASE(no_direct_writes)};
    test_start();
    CHECK(count > 2 && chdir(words[2]) == 0 && chdir(world_rank % 2 ? "1" : "0") == 0);
    if (count > 3) pretend_type(strtol(words[3], NULL, 0));
    locks = creations = 0;
    for (int i = 0; i < LENGTH(cases); i++) {
        if (strcmp(cases[i].name, words[1]) != 0) continue;
        cases[i].run();
        return test_finish();
    }
    FAIL("there is no case %s", words[1]);
}
