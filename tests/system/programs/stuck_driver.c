// Preloaded, it makes the device in memory hang as it is opened: eventfd is the last call of that.
#include <unistd.h>

int eventfd(unsigned count, int flags) {
    (void)count, (void)flags;
    sleep(100);
    return -1;
}
