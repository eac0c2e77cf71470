// Fabrics, domains and address vectors, and what a job needs before it may open them.
#include "strict.h"
#include <stdarg.h>

EXPORTED struct strict_counts strict_counts;

void broken(const char *rule, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "strict provider: rule %s: %s\n", rule, message);
    abort();
}

void *zeroed(size_t bytes) {
    void *memory = calloc(1, bytes ?: 1);
    if (!memory) abort();
    return memory;
}

bool has_fault(const char *fault) { return strcmp(getenv("TEST_FABRIC_FAULT") ?: "", fault) == 0; }

struct domain *enter(struct domain *domain) {
    if (domain->is_thread_safe) pthread_mutex_lock(&domain->lock);
    else REQUIRE(!pthread_mutex_trylock(&domain->lock), "threads", "two threads use one domain");
    return domain;
}

void leave(struct domain **domain) { pthread_mutex_unlock(&(*domain)->lock); }

// Under FI_AV_MAP the addresses may be anything, but FI_AV_TABLE counts from 0. Both do here.
static int insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addresses,
                  uint64_t, void *) {
    struct addresses *table = (struct addresses *)fid;
    ENTER(table->domain);
    struct name *grown = reallocarray(table->names, table->count + count, sizeof *grown);
    if (!grown) return -FI_ENOMEM;
    memcpy(grown + table->count, names, count * sizeof *grown);
    table->names = grown;
    for (size_t i = 0; i < count; i++, table->count++) {
        const struct name *name = &grown[table->count];
        REQUIRE(name->serial && name->check == ~name->serial, "address", "fi_getname gave no such");
        if (addresses) addresses[i] = table->count;
    }
    return count;
}

static int close_addresses(struct fid *fid) {
    struct addresses *table = (struct addresses *)fid;
    ENTER(table->domain);
    REQUIRE(!table->users, "closing", "an endpoint still uses the address vector");
    table->domain->children--;
    free(table->names);
    free(table);
    return 0;
}

static int open_addresses(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result,
                          void *context) {
    static struct fi_ops base = {sizeof base, .close = close_addresses};
    static struct fi_ops_av ops = {sizeof ops, .insert = insert};
    ENTER((struct domain *)fid);
    if (attr->flags & FI_EVENT || attr->name || attr->rx_ctx_bits) return -FI_ENOSYS;
    struct addresses *table = zeroed(sizeof *table);
    *table = (struct addresses){.fid = {{FI_CLASS_AV, context, &base}, &ops}, .domain = entered};
    entered->children++;
    *result = &table->fid;
    return 0;
}

// The position of a word in a list with commas, or -1.
static int position_in(const char *list, const char *word) {
    for (int position = 0; *list; position++) {
        size_t length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0) return position;
        list += length + (list[length] == ',');
    }
    return -1;
}

// The job's virtual network, or 0 if the job has no service on this adapter.
static uint64_t slingshot_network(const char *adapter) {
    const char *service = getenv("SLINGSHOT_SVC_IDS");
    int position = position_in(getenv("SLINGSHOT_DEVICES") ?: "", adapter);
    for (int i = 0; i < position && service; i++) service = strchr(service + 1, ',');
    return position >= 0 && service && *service ? atoi(getenv("SLINGSHOT_VNIS") ?: "0") : 0;
}

// With anything else, opx falls back without a word to an identifier that all jobs share.
static uint64_t omni_path_network(void) {
    const char *uuid = getenv("FI_OPX_UUID") ?: getenv("SLURM_JOB_ID") ?: "";
    size_t length = strlen(uuid);
    REQUIRE(length && length <= 32 && strspn(uuid, "0123456789abcdefABCDEF") == length, "uuid",
            "FI_OPX_UUID is \"%s\", not 1 to 32 hexadecimal digits", uuid);
    uint64_t hash = 0;
    while (*uuid) hash = hash * 131 + *uuid++;
    return hash;
}

static void refuse_to_fork(void) { broken("fork", "EFA's fork support is off"); }

static int prepare_efa(struct domain *domain) {
    // Unless the user registers its buffers, the provider does, through its cache.
    bool has_monitor = strcmp(getenv("FI_MR_CACHE_MONITOR") ?: "", "disabled") != 0;
    if (!(domain->mr_mode & FI_MR_LOCAL) && !has_monitor) return -FI_EINVAL;
    domain->has_shared_memory =
        domain->caps & FI_LOCAL_COMM && atoi(getenv("FI_EFA_ENABLE_SHM_TRANSFER") ?: "1");
    bool may_fork = atoi(getenv("FI_EFA_FORK_SAFE") ?: "0") || getenv("RDMAV_FORK_SAFE") ||
                    getenv("IBV_FORK_SAFE");
    if (has_fault("old-kernel") && !may_fork) pthread_atfork(refuse_to_fork, NULL, NULL);
    return 0;
}

static int close_domain(struct fid *fid) {
    struct domain *domain = (struct domain *)fid;
    REQUIRE(!domain->children, "closing", "%d objects of the domain are open", domain->children);
    free(domain);
    return 0;
}

static int open_domain(struct fid_fabric *, struct fi_info *info, struct fid_domain **result,
                       void *context) {
    static struct fi_ops base = {sizeof base, .close = close_domain};
    static struct fi_ops_domain ops = {sizeof ops, .av_open = open_addresses, .cq_open = open_queue,
                                       .endpoint = open_endpoint};
    struct domain *domain = zeroed(sizeof *domain);
    *domain = (struct domain){.fid = {{FI_CLASS_DOMAIN, context, &base}, &ops, &registration_ops},
                              .profile = profile_of(info),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .is_thread_safe = info->domain_attr->threading != FI_THREAD_DOMAIN,
                              .caps = info->caps,
                              .mr_mode = info->domain_attr->mr_mode,
                              .adapter = adapter_of(info)};
    int error = 0;
    switch (domain->profile->family) {
    case EFA:
        error = prepare_efa(domain);
        break;
    case CXI:
        domain->network = slingshot_network(info->domain_attr->name);
        if (!domain->network) error = -FI_ENOSYS;
        break;
    case OPX:
        domain->network = omni_path_network();
    }
    if (error) return free(domain), error;
    *result = &domain->fid;
    return 0;
}

static int close_events(struct fid *fid) {
    REQUIRE(!((struct events *)fid)->users, "closing", "an endpoint still uses the event queue");
    return free(fid), 0;
}

static int open_events(struct fid_fabric *, struct fi_eq_attr *, struct fid_eq **result,
                       void *context) {
    static struct fi_ops base = {sizeof base, .close = close_events};
    struct events *events = zeroed(sizeof *events);
    events->fid.fid = (struct fid){FI_CLASS_EQ, context, &base};
    *result = &events->fid;
    return 0;
}

static int close_fabric(struct fid *fid) { return free(fid), 0; }

int open_fabric(struct fi_fabric_attr *, struct fid_fabric **result, void *context) {
    static struct fi_ops base = {sizeof base, .close = close_fabric};
    static struct fi_ops_fabric ops = {sizeof ops, .domain = open_domain, .eq_open = open_events,
                                       .trywait = try_wait};
    *result = zeroed(sizeof **result);
    **result = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &base}, .ops = &ops};
    return 0;
}
