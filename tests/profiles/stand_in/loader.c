// Weft finds the verbs with dlopen and dlsym, which bypass a preloaded library. So dlopen hands it
// this library in their place. What is not defined here is then found in the real ones, to which
// this one is linked.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "profile.h"

static void *real_dlopen(const char *file, int mode) {
    return ((__typeof__(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(file, mode);
}

void *dlopen(const char *file, int mode) {
    bool is_verbs = file && strcmp(file, "libibverbs.so.1") == 0;
    bool is_cm = file && strcmp(file, "librdmacm.so.1") == 0;
    Dl_info self;
    if (!is_verbs && !is_cm) return real_dlopen(file, mode);
    if (this_profile()->flaw == (is_verbs ? NO_LIBIBVERBS : NO_LIBRDMACM))
        return real_dlopen(is_verbs ? "/gone/libibverbs.so.1" : "/gone/librdmacm.so.1", mode);
    return dladdr(real_function, &self) ? real_dlopen(self.dli_fname, mode) : NULL;
}

// librdmacm needs libibverbs, which needs libc, so its handle leads to all three.
void *real_function(const char *name) {
    static void *library;
    if (!library) library = real_dlopen("librdmacm.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) abort();
    return function;
}
