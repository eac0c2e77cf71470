// Modules and launches. ptx.h is the interpreter that runs them.
#include <stdio.h>

#include "driver.h"

#pragma weak ptx_load
#pragma weak ptx_unload
#pragma weak ptx_find
#pragma weak ptx_parameters
#pragma weak ptx_run

enum { MOST_THREADS = 1024, PARAMETER_BYTES = 4096 };
enum { JIT_ERROR_LOG_BUFFER = 5, JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };

struct module {
    struct origin origin;
    struct ptx_module *code;
};

struct function {
    struct module *module;
    const struct ptx_kernel *kernel;
};

struct launch {
    struct work work;
    const struct function *function;
    unsigned grid[3], block[3];
    void *parameters[PTX_MOST_PARAMETERS];
    _Alignas(16) char values[PARAMETER_BYTES];
};

static const struct context *running_in;

static CUresult load(CUmodule *module, const void *text, char *log, size_t log_size) {
    REQUIRE(ptx_load && !refuses("modules"), JIT_COMPILER_NOT_FOUND);
    // The real driver waits too, so a load can deadlock with a stream that waits for the host.
    wait_for_context(current_context());
    char reason[256] = "";
    struct ptx_module *code = ptx_load(text, reason, sizeof reason);
    if (log) snprintf(log, log_size, "%s", reason);
    else if (!code) fprintf(stderr, "libcuda stand-in: %s\n", reason);
    REQUIRE(code, INVALID_PTX);
    *module = zeroed(sizeof **module);
    (*module)->code = code;
    adopt(&(*module)->origin, "live modules");
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *text) {
    ENTER_CONTEXT();
    return load(module, text, NULL, 0);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *text, unsigned count, int *options,
                            void **values) {
    ENTER_CONTEXT();
    char *log = NULL;
    size_t log_size = 0;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == JIT_ERROR_LOG_BUFFER) log = values[i];
        if (options[i] == JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log_size = (unsigned)(size_t)values[i];
    }
    return load(module, text, log, log_size);
}

static CUresult check_module(const struct module *module) {
    TRY(check_origin((const struct origin *)module));
    REQUIRE(module->origin.context == current_context(), INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER_CONTEXT();
    TRY(check_module(module));
    wait_for_context(current_context());
    ptx_unload(module->code);
    destroy(&module->origin);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER_CONTEXT();
    TRY(check_module(module));
    const struct ptx_kernel *kernel = ptx_find(module->code, name);
    REQUIRE(kernel, NOT_FOUND);
    *function = zeroed(sizeof **function);
    **function = (struct function){module, kernel};
    return CUDA_SUCCESS;
}

static bool reaches(const struct context *context, const struct region *region) {
    if (region->kind == MAPPED) return region->is_accessible[context->device];
    if (region->kind == POOL) return region->device == context->device;
    if (region->kind == PLAIN && context->reaches[region->device]) return true;
    return region->context == context || region->kind == MANAGED || is_on_host(region);
}

struct span kernel_span(uint64_t address) {
    const struct region *region = region_at(address);
    if (!region || !reaches(running_in, region))
        violation("a kernel on device %d cannot reach %#lx", running_in->device, address);
    check_exporter(region);
    return (struct span){region->start, region->start + region->bytes, bytes_behind(region->start)};
}

static bool run_kernel(struct work *work) {
    struct launch *launch = (struct launch *)work;
    running_in = launch->function->module->origin.context;
    ptx_run(launch->function->kernel, launch->grid, launch->block, launch->parameters,
            lists("TEST_CUDA_WRONG", "modules"));
    return true;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    ENTER_CONTEXT();
    REQUIRE(function, INVALID_HANDLE);
    TRY(check_module(function->module));
    TRY(resolve_stream(&stream));
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    REQUIRE(grid_x && grid_y && grid_z && threads && threads <= MOST_THREADS, INVALID_VALUE);
    REQUIRE(grid_x <= INT32_MAX && grid_y <= UINT16_MAX && grid_z <= UINT16_MAX, INVALID_VALUE);
    if (shared_bytes || extra) violation("dynamic shared memory and `extra` are not imitated");

    struct launch *launch = zeroed(sizeof *launch);
    *launch = (struct launch){.work.run = run_kernel,
                              .function = function,
                              .grid = {grid_x, grid_y, grid_z},
                              .block = {block_x, block_y, block_z}};
    size_t sizes[PTX_MOST_PARAMETERS], count = ptx_parameters(function->kernel, sizes);
    for (size_t i = 0, used = 0; i < count; used += round_up(sizes[i++], 16)) {
        if (used + sizes[i] > PARAMETER_BYTES) violation("a kernel's parameters are too long");
        launch->parameters[i] = memcpy(launch->values + used, parameters[i], sizes[i]);
    }
    submit(stream, &launch->work);
    return CUDA_SUCCESS;
}
