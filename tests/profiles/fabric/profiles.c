// What each provider offers. The figures are from its man page, and else from its source.
#include "strict.h"
#include <rdma/providers/fi_prov.h>

#define BASIC_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define MESSAGE_CAPS (FI_SEND | FI_RECV)
#define RMA_CAPS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS (FI_MSG | MESSAGE_CAPS | FI_RMA | RMA_CAPS | REACH | FI_HMEM)

// In the order in which fi_getinfo lists them.
static const struct profile profiles[] = {
    {.family = EFA,
     .provider = "efa",
     .fabric = "efa-direct",
     .domain_format = "efa_%d-rdm",
     .caps = CAPS,
     .mode = FI_CONTEXT2,
     .mr_mode = BASIC_MODES | FI_MR_LOCAL | FI_MR_HMEM,
     .key_bytes = 4,
     .data_bytes = 4,
     .inject_bytes = 32,
     .eager_bytes = 8192,
     .longest_send = 8192,
     .longest_transfer = 1 << 30,
     .queue_depth = 4096},
    {.family = EFA,
     .provider = "efa",
     .fabric = "efa",
     .domain_format = "efa_%d-rdm",
     .caps = CAPS | FI_MULTI_RECV,
     .mr_mode = BASIC_MODES | FI_MR_HMEM,
     .optional_mr_mode = FI_MR_LOCAL,
     .key_bytes = 4,
     .data_bytes = 4,
     .inject_bytes = 4096,
     .eager_bytes = 8192,
     .longest_send = SIZE_MAX,
     .longest_transfer = SIZE_MAX,
     .queue_depth = 4096,
     .can_order = true},
    {.family = CXI,
     .provider = "cxi",
     .fabric = "cxi",
     .domain_format = "cxi%d",
     .caps = CAPS | FI_MULTI_RECV,
     .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
     .optional_mr_mode = FI_MR_PROV_KEY,
     .key_bytes = 4,
     .data_bytes = 8,
     .inject_bytes = 192,
     .eager_bytes = 16384,
     .longest_send = UINT32_MAX,
     .longest_transfer = UINT32_MAX,
     .queue_depth = 1024,
     .can_order = true},
    {.family = OPX,
     .provider = "opx",
     .fabric = "OPX",
     .domain_format = "hfi1_%d",
     .caps = CAPS | FI_MULTI_RECV,
     .mode = FI_CONTEXT2,
     .mr_mode = FI_MR_HMEM,
     .key_bytes = 8,
     .data_bytes = 4,
     .inject_bytes = 16,
     .eager_bytes = 16384,
     .longest_send = SIZE_MAX,
     .longest_transfer = SIZE_MAX,
     .queue_depth = SIZE_MAX,
     .multi_receive_overhead = 192},
};
enum { PROFILES = sizeof profiles / sizeof *profiles };

static struct fi_provider provider;

const struct profile *profile_of(const struct fi_info *info) {
    for (int i = 0; i < PROFILES; i++)
        if (strcmp(profiles[i].fabric, info->fabric_attr->name) == 0) return &profiles[i];
    broken("info", "there is no fabric %s", info->fabric_attr->name);
}

int adapter_of(const struct fi_info *info) {
    int adapter = 0;
    sscanf(info->domain_attr->name, profile_of(info)->domain_format, &adapter);
    return adapter;
}

// libfabric copies and frees an adapter's description through these.
struct adapter {
    struct fid_nic nic;
    struct fi_device_attr device;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
    char name[16];
};

static struct fid_nic *copy_adapter(const struct adapter *model) {
    struct adapter *copy = memcpy(zeroed(sizeof *copy), model, sizeof *copy);
    copy->nic.device_attr = &copy->device, copy->device.name = copy->name;
    copy->nic.bus_attr = &copy->bus, copy->nic.link_attr = &copy->link;
    return &copy->nic;
}

static int close_adapter(struct fid *fid) { return free(fid), 0; }

static int control_adapter(struct fid *fid, int command, void *argument) {
    if (command != FI_DUP) return -FI_ENOSYS;
    *(struct fid_nic **)argument = copy_adapter((struct adapter *)fid);
    return 0;
}

static struct fid_nic *describe_adapter(const char *domain, int index) {
    static struct fi_ops ops = {sizeof ops, .close = close_adapter, .control = control_adapter};
    struct adapter model = {.nic.fid = {.fclass = FI_CLASS_NIC, .ops = &ops},
                            .bus = {FI_BUS_PCI, .attr.pci.bus_id = 0x10 * (index + 1)},
                            .link = {.state = FI_LINK_UP, .mtu = 8192, .speed = 200e9}};
    snprintf(model.name, sizeof model.name, "%.*s", (int)strcspn(domain, "-"), domain);
    return copy_adapter(&model);
}

static int needed_mr_mode(const struct profile *profile, uint64_t caps) {
    return caps & FI_HMEM ? profile->mr_mode : profile->mr_mode & ~FI_MR_HMEM;
}

static bool differs(const char *wanted, const char *name) { return wanted && strcmp(wanted, name); }

static bool suits(const struct profile *profile, const char *domain, const struct fi_info *hints) {
    const struct fi_domain_attr *wanted = hints->domain_attr;
    int mr_mode = needed_mr_mode(profile, hints->caps);
    uint64_t order = hints->tx_attr->msg_order | hints->rx_attr->msg_order;
    // opx does not look at the order that is asked for.
    uint64_t orders = profile->can_order || profile->family == OPX ? FI_ORDER_SAS : 0;
    return !(hints->caps & ~profile->caps) && !(profile->mode & ~hints->mode) &&
           !(mr_mode & ~wanted->mr_mode) && !(order & ~orders) &&
           (hints->ep_attr->type == FI_EP_RDM || hints->ep_attr->type == FI_EP_UNSPEC) &&
           hints->ep_attr->max_msg_size <= profile->longest_transfer &&
           hints->tx_attr->inject_size <= profile->inject_bytes &&
           hints->tx_attr->size <= profile->queue_depth && hints->tx_attr->iov_limit <= 1 &&
           hints->rx_attr->size <= profile->queue_depth && hints->rx_attr->iov_limit <= 1 &&
           wanted->cq_data_size <= profile->data_bytes &&
           wanted->data_progress != FI_PROGRESS_AUTO && !differs(wanted->name, domain) &&
           !differs(hints->fabric_attr->name, profile->fabric);
}

// Primary capabilities are given only on request.
static uint64_t granted(uint64_t caps) {
    if (!caps) caps = FI_MSG | FI_RMA;
    if (caps & FI_MSG && !(caps & MESSAGE_CAPS)) caps |= MESSAGE_CAPS;
    if (caps & FI_RMA && !(caps & RMA_CAPS)) caps |= RMA_CAPS;
    return caps & REACH ? caps : caps | REACH;
}

static struct fi_info *describe(const struct profile *profile, const char *domain, int adapter,
                                const struct fi_info *hints) {
    struct fi_info *info = fi_allocinfo();
    uint64_t caps = info->caps = granted(hints->caps), mode = info->mode = profile->mode;
    uint64_t order = hints->tx_attr->msg_order | hints->rx_attr->msg_order;
    if (!profile->can_order) order = 0;
    int mr_mode =
        needed_mr_mode(profile, caps) | (profile->optional_mr_mode & hints->domain_attr->mr_mode);
    info->addr_format = (uint32_t[]){FI_ADDR_EFA, FI_ADDR_CXI, FI_ADDR_OPX}[profile->family];
    *info->tx_attr = (struct fi_tx_attr){.caps = caps,
                                         .mode = mode,
                                         .op_flags = hints->tx_attr->op_flags,
                                         .msg_order = order,
                                         .inject_size = profile->inject_bytes,
                                         .size = profile->queue_depth,
                                         .iov_limit = 1,
                                         .rma_iov_limit = 1};
    *info->rx_attr = (struct fi_rx_attr){.caps = caps,
                                         .mode = mode,
                                         .op_flags = hints->rx_attr->op_flags,
                                         .msg_order = order,
                                         .size = profile->queue_depth,
                                         .iov_limit = 1};
    // With RMA, this is the limit of reads and writes, even where that of sends is lower.
    info->ep_attr->max_msg_size = caps & FI_RMA ? profile->longest_transfer : profile->longest_send;
    info->ep_attr->type = FI_EP_RDM;
    *info->domain_attr = (struct fi_domain_attr){
        .name = strdup(domain),
        .threading = hints->domain_attr->threading ?: FI_THREAD_DOMAIN,
        .control_progress = FI_PROGRESS_MANUAL,
        .data_progress = FI_PROGRESS_MANUAL,
        .resource_mgmt = FI_RM_ENABLED,
        .av_type = hints->domain_attr->av_type,
        .mr_mode = mr_mode,
        .mr_key_size = profile->family == CXI && mr_mode & FI_MR_PROV_KEY ? 8 : profile->key_bytes,
        .cq_data_size = profile->data_bytes,
        .mr_iov_limit = 1};
    info->fabric_attr->name = strdup(profile->fabric);
    info->nic = describe_adapter(domain, adapter);
    return info;
}

static int get_info(uint32_t, const char *, const char *, uint64_t, const struct fi_info *given,
                    struct fi_info **list) {
    // Absent hints accept every mode.
    struct fi_info *any = fi_allocinfo(), hints = given ? *given : *any, **end = list;
    any->domain_attr->mr_mode = ~0;
    if (!given) hints.mode = ~UINT64_C(0);
    hints.tx_attr = hints.tx_attr ?: any->tx_attr, hints.rx_attr = hints.rx_attr ?: any->rx_attr;
    hints.ep_attr = hints.ep_attr ?: any->ep_attr;
    hints.domain_attr = hints.domain_attr ?: any->domain_attr;
    hints.fabric_attr = hints.fabric_attr ?: any->fabric_attr;
    *list = NULL;
    for (const struct profile *profile = profiles; profile < profiles + PROFILES; profile++) {
        if (strcmp(profile->provider, provider.name) != 0) continue;
        for (int adapter = 0; adapter < atoi(getenv("TEST_FABRIC_ADAPTERS") ?: "1"); adapter++) {
            char domain[32];
            snprintf(domain, sizeof domain, profile->domain_format, adapter);
            if (!suits(profile, domain, &hints)) continue;
            *end = describe(profile, domain, adapter, &hints);
            end = &(*end)->next;
        }
    }
    fi_freeinfo(any);
    return *list ? 0 : -FI_ENODATA;
}

EXPORTED struct fi_provider *fi_prov_ini(void) {
    const char *name = getenv("TEST_FABRIC");
    // The high version displaces a real provider of that name.
    provider = (struct fi_provider){.version = FI_VERSION(9999, 0),
                                    .fi_version = fi_version(),
                                    .name = name ? strdup(name) : NULL,
                                    .getinfo = get_info,
                                    .fabric = open_fabric};
    return name ? &provider : NULL;
}
