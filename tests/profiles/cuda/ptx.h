// Between the stand-in driver and its interpreter of PTX. All is called with the driver's lock.
#ifndef PTX_H
#define PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PTX_MOST_PARAMETERS = 32 };

struct ptx_module;
struct ptx_kernel;

// NULL, with the reason in `log`, if the text is not understood.
struct ptx_module *ptx_load(const char *text, char *log, size_t log_size);
void ptx_unload(struct ptx_module *module);
// NULL if the module has no such entry.
const struct ptx_kernel *ptx_find(const struct ptx_module *module, const char *name);
// Gives the size of each parameter, and returns their number.
size_t ptx_parameters(const struct ptx_kernel *kernel, size_t sizes[PTX_MOST_PARAMETERS]);
// Runs the whole grid. With `wrongly`, what it stores is not what a GPU would.
void ptx_run(const struct ptx_kernel *kernel, const unsigned grid[3], const unsigned block[3],
             void *const parameters[], bool wrongly);

// Addresses from `start` up to `end`, whose first byte the processor finds at `bytes`.
struct span {
    uint64_t start, end;
    char *bytes;
};

// The driver's part: the allocation around an address that the running kernel uses. It holds until
// `ptx_run` returns. Ends the process if a GPU would fault.
struct span kernel_span(uint64_t address);

// Ends the process, for what the real driver leaves undefined.
__attribute__((noreturn, format(printf, 1, 2))) void violation(const char *format, ...);

#endif
