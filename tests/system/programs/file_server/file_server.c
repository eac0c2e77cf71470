// file_server DIRECTORY MOUNT [locks] [uncached] [writeback] [aligned]
//
// Shows DIRECTORY at MOUNT through FUSE. Two such mounts are like two clients of a file server: the
// kernel caches each one's pages, sizes and missing names for a minute, and neither hears of the
// other's writes. `locks` passes fcntl locks on, `uncached` makes the mounts coherent, and
// `writeback` has the kernel write whole pages late, and trust its own idea of the size.
// `aligned` refuses direct writes of parts of sectors, as a disk's file system does.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <string.h>
#include <unistd.h>

static int root, is_uncached, writes_back, needs_alignment;

static int outcome(ssize_t result) { return result < 0 ? -errno : (int)result; }

static void *start(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->use_ino = config->hard_remove = 1;
    config->direct_io = is_uncached;
    config->kernel_cache = !is_uncached;
    config->attr_timeout = config->entry_timeout = config->negative_timeout = is_uncached ? 0 : 60;
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    if (writes_back) connection->want |= FUSE_CAP_WRITEBACK_CACHE;
    return NULL;
}

static int examine(const char *path, struct stat *status, struct fuse_file_info *file) {
    return outcome(file ? fstat(file->fh, status) : fstatat(root, path + 1, status, AT_EMPTY_PATH));
}

static int create(const char *path, mode_t mode, struct fuse_file_info *file) {
    int fd = openat(root, path + 1, O_RDWR | (file->flags & (O_CREAT | O_EXCL)), mode);
    file->fh = fd;
    return fd < 0 ? -errno : 0;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    return create(path, 0, file);
}

static int release(const char *path, struct fuse_file_info *file) {
    (void)path;
    return outcome(close(file->fh));
}

static int read_file(const char *path, char *bytes, size_t length, off_t offset,
                     struct fuse_file_info *file) {
    (void)path;
    return outcome(pread(file->fh, bytes, length, offset));
}

static int write_file(const char *path, const char *bytes, size_t length, off_t offset,
                      struct fuse_file_info *file) {
    (void)path;
    if (needs_alignment && (file->flags & O_DIRECT) && (offset | length) % 512) return -EINVAL;
    return outcome(pwrite(file->fh, bytes, length, offset));
}

static int set_times(const char *path, const struct timespec times[2],
                     struct fuse_file_info *file) {
    (void)file;
    return outcome(utimensat(root, path + 1, times, 0));
}

static int lock(const char *path, struct fuse_file_info *file, int command, struct flock *range) {
    (void)path;
    range->l_pid = 0;
    command = command == F_GETLK ? F_OFD_GETLK : command == F_SETLK ? F_OFD_SETLK : F_OFD_SETLKW;
    return outcome(fcntl(file->fh, command, range));
}

int main(int count, char **words) {
    struct fuse_operations operations = {
        .init = start,
        .getattr = examine,
        .create = create,
        .open = open_file,
        .release = release,
        .read = read_file,
        .write = write_file,
        .utimens = set_times,
    };
    if (count < 3 || (root = open(words[1], O_DIRECTORY)) < 0) return 2;
    for (int i = 3; i < count; i++) {
        if (strcmp(words[i], "locks") == 0) operations.lock = lock;
        is_uncached |= strcmp(words[i], "uncached") == 0;
        writes_back |= strcmp(words[i], "writeback") == 0;
        needs_alignment |= strcmp(words[i], "aligned") == 0;
    }
    return fuse_main(2, ((char *[]){words[0], words[2], NULL}), &operations, NULL);
}
