// Shows that the strict provider bites. Each case runs in a process of its own, and either breaks
// one rule and must be stopped for that, or checks a refusal or a liberty that the provider takes.
#include "client.h"
#include "../cuda/adapter.h"
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is(const char *provider) { return strcmp(getenv("TEST_FABRIC"), provider) == 0; }

static void obey(void) {
    open_both();
    fill_pattern(a.bytes, BYTES, 1);
    CHECK(!receive_bytes(0, 8000, 0) && !send_bytes(0, 8000) && !next(&a).err);
    CHECK_EQ(next(&b).len, 8000);
    CHECK_PATTERN(b.bytes, 8000, 1);
    fill_pattern(b.bytes, BYTES, 2);
    access_target(FI_READ, target_address(), fi_mr_key(b.region));
    CHECK_EQ(next(&a).err, 0);
    CHECK_PATTERN(a.bytes, BYTES, 2);
    CHECK(!fi_close(&a.region->fid) && !fi_close(&a.endpoint->fid) && !fi_close(&a.queue->fid));
    CHECK(!fi_close(&a.addresses->fid) && !fi_close(&a.domain->fid) && !fi_close(&a.fabric->fid));
}

// Modes and start-up.

static void omit_modes(void) {
    hints->mode = 0, hints->domain_attr->mr_mode = 0;
    CHECK_EQ(open_domain(&a), -FI_ENODATA);
}

static void omit_fabric_name(void) {
    hints->fabric_attr->name = NULL;
    CHECK_EQ(open_domain(&a), 0);
    CHECK_STR(a.info->fabric_attr->name, "efa-direct");
}

static void disable_the_monitor(void) {
    setenv("FI_MR_CACHE_MONITOR", "disabled", 1);
    hints->domain_attr->mr_mode &= ~FI_MR_LOCAL;
    CHECK_EQ(open_domain(&a), -FI_EINVAL);
}

static void omit_credentials(void) {
    unsetenv("SLINGSHOT_VNIS");
    CHECK_EQ(open_domain(&a), -FI_ENOSYS);
}

static void use_dashes_in_uuid(void) {
    setenv("FI_OPX_UUID", "00112233-4455-6677-8899-aabbccddeeff", 1);
    open_domain(&a);
}

static void join_two_networks(void) {
    open_side(&a);
    setenv(is("cxi") ? "SLINGSHOT_VNIS" : "FI_OPX_UUID", "99", 1);
    open_side(&b), introduce(&a, &b), send_bytes(0, 8);
    CHECK_EQ(next(&a).err, is("cxi") ? FI_EIO : FI_EAGAIN);
}

static void lock_too_little(void) {
    setenv("TEST_FABRIC_LOCKED_KIB", "64", 1);
    CHECK_EQ(open_endpoint(&a, 64), -FI_ENOMEM);
}

static void fork_without_support(void) {
    setenv("TEST_FABRIC_FAULT", "old-kernel", 1);
    open_side(&a);
    fork();
}

static void list_adapters(void) {
    setenv("TEST_FABRIC_ADAPTERS", "2", 1);
    CHECK_EQ(open_domain(&a), 0);
    CHECK_EQ(fi_dupinfo(a.info->next)->nic->bus_attr->attr.pci.bus_id, 0x20);
}

// Arguments.

static void omit_context(void) { open_both(), fi_send(a.endpoint, NULL, 0, NULL, 0, NULL); }

static void reuse_context(void) { open_both(), send_bytes(0, 8), a.used = 0, send_bytes(0, 8); }

static void write_to_context(void) {
    open_both(), send_bytes(0, 8);
    a.contexts[0].internal[7] = NULL;
    next(&a);
}

static void change_buffer(void) { open_both(), send_bytes(0, 8), a.bytes[0]++, next(&a); }

static void inject_too_much(void) {
    open_both(), fi_inject(a.endpoint, a.bytes, a.info->tx_attr->inject_size + 1, 0);
}

static void send_too_much(void) { open_both(), send_bytes(0, 8193); }

static void send_long_data(void) {
    open_both();
    struct fi_msg message = {.context = context(&a), .data = UINT64_C(1) << 32};
    fi_sendmsg(a.endpoint, &message, FI_REMOTE_CQ_DATA);
}

static void send_to_stranger(void) { open_side(&a), send_bytes(0, 8); }

static void send_before_enabling(void) {
    CHECK(!open_domain(&a) && !fi_endpoint(a.domain, a.info, &a.endpoint, NULL));
    fi_inject(a.endpoint, NULL, 0, 0);
}

static void leave_error_entry_unset(void) {
    open_both(), receive_bytes(0, 8, 0), send_bytes(0, 9);
    while (fi_cq_read(b.queue, &(struct fi_cq_data_entry){0}, 1) != -FI_EAVAIL) continue;
    fi_cq_readerr(b.queue, &(struct fi_cq_err_entry){.err_data_size = 1}, 0);
}

static void read_without_asking(void) {
    hints->caps &= ~FI_RMA;
    open_both(), access_target(FI_READ, target_address(), fi_mr_key(b.region));
}

static void *poll_for_ever(void *) {
    for (;;) fi_cq_read(a.queue, NULL, 0);
    return NULL;
}

static void share_between_threads(void) {
    open_side(&a);
    pthread_create(&(pthread_t){0}, NULL, poll_for_ever, NULL);
    poll_for_ever(NULL);
}

// Registration.

static void omit_descriptor(void) {
    open_both(), fi_send(a.endpoint, a.bytes, 8, NULL, 0, context(&a));
}

static void send_beyond_region(void) { open_both(), send_bytes(BYTES - 4, 8); }

static void read_without_access(void) {
    open_both();
    access_target(FI_READ, target_address(), fi_mr_key(registered(&b, FI_REMOTE_WRITE, 2)));
    next(&a);
}

static void confuse_address_and_offset(void) {
    open_both();
    access_target(FI_READ, target_address() ? 0 : (uintptr_t)b.bytes, fi_mr_key(b.region));
    next(&a);
}

static void use_closed_key(void) {
    open_both();
    access_target(FI_READ, target_address(), fi_mr_key(b.region));
    fi_close(&b.region->fid);
    CHECK_EQ(next(&a).err, FI_EIO);
}

static void choose_bad_keys(void) {
    struct fid_mr *region;
    hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
    open_side(&a);
    CHECK_EQ(try_to_register(&a, a.bytes, FI_READ, 1, FI_HMEM_SYSTEM, &region), -FI_ENOKEY);
    CHECK_EQ(try_to_register(&a, a.bytes, FI_READ, UINT64_C(1) << 32, FI_HMEM_SYSTEM, &region),
             is("cxi") ? -FI_EKEYREJECTED : 0);
}

static void leave_region_unbound(void) {
    open_both();
    CHECK_EQ(try_to_register(&a, a.bytes, FI_SEND, 2, FI_HMEM_SYSTEM, &a.region), 0);
    CHECK(fi_mr_key(a.region) == FI_KEY_NOTAVAIL);
    send_bytes(0, 8);
}

static void register_unmapped(void) {
    open_side(&a);
    void *gone = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(gone, BYTES);
    CHECK_EQ(try_to_register(&a, gone, FI_SEND, 2, FI_HMEM_SYSTEM, &a.region), -FI_EFAULT);
}

static void close_region_in_use(void) {
    open_both(), receive_bytes(0, 8, 0), fi_close(&b.region->fid);
}

static void close_endpoint_first(void) { open_side(&a), fi_close(&a.endpoint->fid); }

static void read_from_stranger(void) {
    open_side(&a), open_side(&b), introduce(&a, &b);
    access_target(FI_READ, target_address(), fi_mr_key(b.region));
    CHECK_EQ(next(&a).err, FI_EIO);
}

static void *device_memory(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    CHECK(mmap(bytes_behind(ARENA_START), BYTES, PROT_READ | PROT_WRITE, flags, -1, 0) !=
          MAP_FAILED);
    return (void *)ARENA_START;
}

static void register_device_as_host(void) {
    void *memory = device_memory();
    hints->caps |= FI_HMEM;
    open_side(&a);
    CHECK_EQ(try_to_register(&a, memory, FI_SEND, 2, FI_HMEM_SYSTEM, &a.region), -FI_EFAULT);
    CHECK_EQ(try_to_register(&a, memory, FI_SEND, 2, FI_HMEM_CUDA, &a.region), 0);
}

static void send_device_without_asking(void) {
    open_both(), fi_send(a.endpoint, device_memory(), 8, NULL, 0, context(&a));
}

// Progress, order and sleep.

static void spin_on_refusal(void) {
    open_both();
    for (;;) fi_inject(a.endpoint, a.bytes, 8, 0);
}

static void leave_target_unpolled(void) {
    open_both(), access_target(FI_READ, target_address(), fi_mr_key(b.region));
    b.queue = NULL;
    CHECK_EQ(next(&a).err, FI_EAGAIN);
}

static void assume_write_shows(void) {
    open_both();
    a.bytes[0] = 1, b.queue = NULL;
    access_target(FI_WRITE, target_address(), fi_mr_key(b.region));
    CHECK(next(&a).err == 0 && b.bytes[0] == 0);
}

static void end_with_more(void) {
    open_both(), fi_sendmsg(a.endpoint, &(struct fi_msg){.context = context(&a)}, FI_MORE);
    CHECK_EQ(next(&a).err, FI_EAGAIN);
}

static bool arrives_in_order(void) {
    enum { MESSAGES = 40 };
    open_both();
    for (int i = 0; i < MESSAGES; i++) a.bytes[i] = i, receive_bytes(i, 1, 0), send_bytes(i, 1);
    for (int i = 0; i < MESSAGES; i++) CHECK_EQ(next(&b).err, 0);
    return memcmp(a.bytes, b.bytes, MESSAGES) == 0;
}

static void assume_order(void) { CHECK(!arrives_in_order()); }

static void assume_order_of_completions(void) {
    hints->tx_attr->msg_order = FI_ORDER_SAS;
    CHECK(arrives_in_order());
    receive_bytes(0, 20000, 0), receive_bytes(20000, 1, 0), send_bytes(0, 20000), send_bytes(0, 1);
    CHECK_EQ(next(&b).len, 1);
}

static void fill_multi_receive(void) {
    hints->caps |= FI_MULTI_RECV;
    open_both(), receive_bytes(0, 2000, FI_MULTI_RECV), send_bytes(0, 1000);
    CHECK_EQ(next(&b).flags & FI_MULTI_RECV, is("opx") ? 0 : FI_MULTI_RECV);
    if (is("opx")) CHECK_EQ(next(&b).flags, FI_MULTI_RECV);
}

static void leave_no_room_for_context(void) {
    hints->caps |= FI_MULTI_RECV;
    open_both(), receive_bytes(0, 1100, FI_MULTI_RECV), send_bytes(0, 1024), next(&b);
}

static void wait_beside_shared_memory(void) {
    hints->caps |= FI_LOCAL_COMM;
    CHECK_EQ(open_endpoint(&a, 64), -FI_ENOSYS);
}

static void wait_without_descriptor(void) {
    open_side(&a);
    CHECK_EQ(fi_control(&a.queue->fid, FI_GETWAIT, &(int){0}), -FI_ENOSYS);
    fi_trywait(a.fabric, &(struct fid *){&a.queue->fid}, 1);
}

static void count_on_wake_ups(void) {
    struct pollfd bell = {.events = POLLIN};
    int woken = 0;
    open_both();
    CHECK_EQ(fi_control(&b.queue->fid, FI_GETWAIT, &bell.fd), 0);
    for (int i = 0; i < 4; i++) {
        CHECK_EQ(fi_trywait(b.fabric, &(struct fid *){&b.queue->fid}, 1), 0);
        receive_bytes(0, 8, 0), send_bytes(0, 8);
        woken += poll(&bell, 1, 0);
        CHECK_EQ(next(&b).err, 0);
    }
    CHECK_EQ(woken, is("cxi") ? 3 : 4);
}

static void send_to_the_dead(void) {
    open_both(), fi_close(&b.region->fid), fi_close(&b.endpoint->fid), send_bytes(0, 8);
    CHECK_EQ(next(&a).err, is("cxi") ? FI_EHOSTUNREACH : FI_EAGAIN);
}

static void omit_event_queue(void) { a.has_no_events = true, send_to_the_dead(); }

static void send_while_cut(void) {
    setenv("TEST_FABRIC_CUT", "/", 1);
    open_both(), receive_bytes(0, 8, 0), send_bytes(0, 8);
    CHECK_EQ(next(&b).err, FI_EAGAIN);
    unsetenv("TEST_FABRIC_CUT");
    CHECK_EQ(next(&b).err, is("cxi") ? FI_EAGAIN : 0);
}

enum { EFA = 1, DIRECT = 2, CXI = 4, OPX = 8, ALL = 15 };
#define CASE(function, fabrics, rule) {#function, function, fabrics, rule}
static const struct test {
    const char *name;
    void (*run)(void);
    int fabrics;
    // What the provider must stop it for, if anything.
    const char *rule;
} tests[] = {
    CASE(obey, ALL, NULL),
    CASE(omit_modes, ALL, NULL),
    CASE(omit_fabric_name, EFA, NULL),
    CASE(disable_the_monitor, EFA, NULL),
    CASE(omit_credentials, CXI, NULL),
    CASE(use_dashes_in_uuid, OPX, "uuid"),
    CASE(join_two_networks, CXI | OPX, NULL),
    CASE(lock_too_little, ALL, NULL),
    CASE(fork_without_support, EFA, "fork"),
    CASE(list_adapters, ALL, NULL),
    CASE(omit_context, DIRECT | OPX, "context"),
    CASE(reuse_context, DIRECT | OPX, "context"),
    CASE(write_to_context, DIRECT | OPX, "context"),
    CASE(change_buffer, ALL, "buffer"),
    CASE(inject_too_much, ALL, "length"),
    CASE(send_too_much, DIRECT, "length"),
    CASE(send_long_data, EFA | OPX, "data"),
    CASE(send_to_stranger, ALL, "address"),
    CASE(send_before_enabling, ALL, "state"),
    CASE(leave_error_entry_unset, ALL, "error-entry"),
    CASE(read_without_asking, ALL, "capability"),
    CASE(share_between_threads, ALL, "threads"),
    CASE(omit_descriptor, EFA | DIRECT, "descriptor"),
    CASE(send_beyond_region, ALL, "descriptor"),
    CASE(read_without_access, ALL, "access"),
    CASE(confuse_address_and_offset, ALL, "remote-address"),
    CASE(use_closed_key, ALL, NULL),
    CASE(choose_bad_keys, CXI | OPX, NULL),
    CASE(leave_region_unbound, CXI, "binding"),
    CASE(register_unmapped, ALL, NULL),
    CASE(close_region_in_use, ALL, "region-in-use"),
    CASE(close_endpoint_first, CXI, "closing"),
    CASE(read_from_stranger, DIRECT, NULL),
    CASE(register_device_as_host, ALL, NULL),
    CASE(send_device_without_asking, ALL, "device"),
    CASE(spin_on_refusal, ALL, "progress"),
    CASE(leave_target_unpolled, ALL, NULL),
    CASE(assume_write_shows, ALL, NULL),
    CASE(end_with_more, CXI, NULL),
    CASE(assume_order, ALL, NULL),
    CASE(assume_order_of_completions, EFA | CXI, NULL),
    CASE(fill_multi_receive, EFA | CXI | OPX, NULL),
    CASE(leave_no_room_for_context, OPX, "multi-receive"),
    CASE(wait_beside_shared_memory, EFA, NULL),
    CASE(wait_without_descriptor, OPX, "waiting"),
    CASE(count_on_wake_ups, EFA | CXI, NULL),
    CASE(send_to_the_dead, ALL, NULL),
    CASE(omit_event_queue, EFA, "events"),
    CASE(send_while_cut, ALL, NULL),
};

static bool passes(const struct test *test) {
    char output[1024] = "", verdict[64];
    int errors = memfd_create("errors", 0), status;
    pid_t child = fork();
    CHECK(errors >= 0 && child >= 0);
    if (child == 0) {
        dup2(errors, STDERR_FILENO), alarm(20);
        test->run();
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && pread(errors, output, sizeof output - 1, 0) >= 0);
    close(errors);
    snprintf(verdict, sizeof verdict, "rule %s:", test->rule ?: "");
    if (test->rule ? status != 0 && strstr(output, verdict) : status == 0) return true;
    fprintf(stderr, "%s on %s: status %#x. %s\n", test->name, hints->fabric_attr->name, status,
            output);
    return false;
}

int main(void) {
    static const char *providers[] = {"efa", "efa", "cxi", "opx"};
    static char *fabrics[] = {"efa", "efa-direct", "cxi", "OPX"};
    int failed = 0, count = 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setenv("FI_OPX_UUID", "12", 1);
    hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA | FI_REMOTE_COMM, hints->mode = FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM, hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM;
    // libfabric starts here, once for all cases.
    CHECK_EQ(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &a.info), 0);
    for (int fabric = 0; fabric < LENGTH(fabrics); fabric++) {
        hints->fabric_attr->name = fabrics[fabric];
        for (int i = 0; i < LENGTH(tests) && is(providers[fabric]); i++)
            if (tests[i].fabrics & 1 << fabric) failed += !passes(&tests[i]), count++;
    }
    printf("%d of %d cases passed\n", count - failed, count);
    return failed != 0;
}
