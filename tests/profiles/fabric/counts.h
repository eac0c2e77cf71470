// What the strict provider has carried for this process. Tests find `strict_counts` with dlsym.
#ifndef COUNTS_H
#define COUNTS_H

#include <stdatomic.h>

struct strict_counts {
    atomic_long bytes_sent, bytes_read, bytes_written;
    // Of all three, those from or to device memory.
    atomic_long device_bytes;
    atomic_long registrations;
    // A bit for each adapter that has transmitted.
    atomic_long adapters;
};

#endif
