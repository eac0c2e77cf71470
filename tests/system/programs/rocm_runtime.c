// As much of ROCm's runtime as tells whose memory an address is.
#include <stdint.h>
#include <string.h>

enum { UNKNOWN = 0, ALLOCATED = 1, AGENT_INFO_DEVICE = 17, CPU = 0, GPU = 1, FIRST_AGENT = 100 };

struct pointer_info {
    uint32_t size, type;
    void *agent_base, *host_base;
    size_t length;
    void *user_data;
    uint64_t owner;
};

int device[1], pinned[1];

int hsa_amd_pointer_info(const void *address, struct pointer_info *info) {
    if (info->size < sizeof *info) return 1;
    info->type = address == device || address == pinned ? ALLOCATED : UNKNOWN;
    // The owner of unknown memory means nothing.
    info->owner = FIRST_AGENT + (address == pinned ? CPU : GPU);
    return 0;
}

int hsa_agent_get_info(uint64_t agent, int attribute, int *value) {
    *value = agent - FIRST_AGENT;
    return attribute != AGENT_INFO_DEVICE;
}
