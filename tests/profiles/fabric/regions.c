// Registered memory.
#include "strict.h"
#include <sys/mman.h>

enum { PAGE = 4096, POPULATE_READ = 22, POPULATE_WRITE = 23 };

// Counts bytes, or gives them back, against TEST_FABRIC_LOCKED_KIB.
bool lock_memory(int64_t bytes) {
    static _Atomic int64_t locked;
    const char *limit = getenv("TEST_FABRIC_LOCKED_KIB");
    if ((locked += bytes) <= (limit ? atol(limit) * 1024 : INT64_MAX) || bytes < 0) return true;
    locked -= bytes;
    return false;
}

// Pinning faults the pages in, for writing if the adapter may write them.
static bool can_pin(uint64_t start, size_t length, uint64_t access) {
    int advice = access & (FI_RECV | FI_READ | FI_REMOTE_WRITE) ? POPULATE_WRITE : POPULATE_READ;
    void *page = (void *)(start / PAGE * PAGE);
    length += start % PAGE;
    // Linux before 5.14 refuses the advice even for no bytes.
    if (madvise(page, 0, advice) != 0) return msync(page, length, MS_ASYNC) == 0;
    return madvise(page, length, advice) == 0;
}

static struct region *with_key(const struct domain *domain, uint64_t key) {
    struct region *region;
    EACH_IN_LIST(region, &domain->regions) if (region->key == key) break;
    return region;
}

static int bind_region(struct fid *fid, struct fid *other, uint64_t) {
    struct region *region = (struct region *)fid;
    struct endpoint *endpoint = (struct endpoint *)other;
    ENTER(region->domain);
    REQUIRE(entered->mr_mode & FI_MR_ENDPOINT, "binding", "the mode has no FI_MR_ENDPOINT");
    if (other->fclass != FI_CLASS_EP || endpoint->domain != entered || !endpoint->is_enabled ||
        region->endpoint)
        return -FI_EINVAL;
    region->endpoint = endpoint;
    return 0;
}

static int control_region(struct fid *fid, int command, void *) {
    struct region *region = (struct region *)fid;
    ENTER(region->domain);
    if (!(entered->mr_mode & FI_MR_ENDPOINT)) return -FI_ENOSYS;
    if (command != FI_ENABLE || !region->endpoint) return -FI_EINVAL;
    region->is_enabled = true, region->fid.key = region->key;
    return 0;
}

static int close_region(struct fid *fid) {
    struct region *region = (struct region *)fid;
    ENTER(region->domain);
    struct endpoint *endpoint;
    REQUIRE(!region->receives, "region-in-use", "a posted receive lies in the closed region");
    // Only efa says what becomes of the others: it aborts them.
    REQUIRE(!region->transmits || entered->profile->family == EFA, "region-in-use",
            "a send, read or write is under way in the closed region");
    if (region->transmits)
        EACH_IN_LIST(endpoint, &entered->endpoints) abort_transmits(endpoint, region);
    LIST_REMOVE(region, link);
    lock_memory(-region->length);
    entered->children--;
    free(region);
    return 0;
}

static int check_key(const struct domain *domain, uint64_t key) {
    if (domain->profile->key_bytes < 8 && key >> 8 * domain->profile->key_bytes)
        return -FI_EKEYREJECTED;
    return with_key(domain, key) ? -FI_ENOKEY : 0;
}

static int register_with(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                         struct fid_mr **result) {
    static struct fi_ops base = {sizeof base, .close = close_region, .bind = bind_region,
                                 .control = control_region};
    ENTER((struct domain *)fid);
    if (attr->iov_count != 1 || attr->offset) return -FI_EINVAL;
    if (flags & ~FI_HMEM_DEVICE_ONLY) return -FI_EBADFLAGS;
    uint64_t start = (uintptr_t)attr->mr_iov->iov_base, key = attr->requested_key;
    size_t length = attr->mr_iov->iov_len;
    // Without FI_HMEM, the interface is not looked at.
    bool is_device = entered->caps & FI_HMEM && attr->iface == FI_HMEM_CUDA;
    if (is_device != is_device_address(start) ||
        !can_pin((uintptr_t)bytes_behind(start), length, attr->access))
        return -FI_EFAULT;
    if (entered->mr_mode & FI_MR_PROV_KEY) {
        key = ++entered->last_key * 0x101;
        // cxi's own keys take all 64 bits.
        key = entered->profile->family == CXI ? key | UINT64_C(0xc5) << 56 : (uint32_t)key;
    } else if (check_key(entered, key)) return check_key(entered, key);
    if (!lock_memory(length)) return -FI_ENOMEM;

    struct region *region = zeroed(sizeof *region);
    bool is_enabled = !(entered->mr_mode & FI_MR_ENDPOINT);
    *region = (struct region){
        .fid = {{FI_CLASS_MR, attr->context, &base}, region, is_enabled ? key : FI_KEY_NOTAVAIL},
        .domain = entered,
        .start = start,
        .length = length,
        .access = attr->access,
        .key = key,
        .is_enabled = is_enabled};
    LIST_INSERT_HEAD(&entered->regions, region, link);
    entered->children++, strict_counts.registrations++;
    *result = &region->fid;
    return 0;
}

struct fi_ops_mr registration_ops = {sizeof registration_ops, .regattr = register_with};

static bool covers(const struct region *region, uint64_t start, size_t length) {
    return start >= region->start && start - region->start <= region->length &&
           length <= region->length - (start - region->start);
}

// The region that a descriptor stands for, if the operation needs one or has one.
struct region *local_region(struct endpoint *endpoint, void *descriptor, const void *buffer,
                            size_t length, uint64_t access) {
    const struct domain *domain = endpoint->domain;
    struct region *region;
    bool is_device = is_device_address((uintptr_t)buffer);
    REQUIRE(!is_device || endpoint->caps & FI_HMEM, "device", "FI_HMEM was not asked for");
    if (!length) return NULL;
    if (!descriptor) {
        REQUIRE(!(domain->mr_mode & FI_MR_LOCAL), "descriptor", "FI_MR_LOCAL needs one");
        REQUIRE(!is_device || !(domain->mr_mode & FI_MR_HMEM), "device", "no descriptor");
        return NULL;
    }
    EACH_IN_LIST(region, &domain->regions) if (region == descriptor) break;
    REQUIRE(region, "descriptor", "it is of no open region of this domain");
    REQUIRE(covers(region, (uintptr_t)buffer, length), "descriptor", "the buffer is outside it");
    REQUIRE(region->access & access, "access", "the region was not registered for this use");
    REQUIRE(region->is_enabled, "binding", "the region is not bound and enabled");
    return region;
}

// Where a peer's read or write goes. A key that is unknown gives NULL, and is the peer's error:
// this side may have closed the region for a good reason.
char *remote_bytes(struct endpoint *endpoint, uint64_t key, uint64_t address, size_t length,
                   uint64_t access) {
    const struct region *region = with_key(endpoint->domain, key);
    if (!region) return NULL;
    REQUIRE(region->is_enabled, "binding", "the region is not bound and enabled");
    if (region->endpoint && region->endpoint != endpoint) return NULL;
    REQUIRE(endpoint->caps & access, "capability", "the target did not ask for remote access");
    REQUIRE(region->access & access, "access", "the region was not registered for this use");
    bool is_virtual = endpoint->domain->mr_mode & FI_MR_VIRT_ADDR;
    uint64_t start = is_virtual ? address : region->start + address;
    REQUIRE(covers(region, start, length), "remote-address", "%#lx is no %s in the region", address,
            is_virtual ? "virtual address" : "offset");
    return bytes_behind(start);
}
