// The seeded traffic of random_traffic.c among many ranks, with fewer and shorter messages.
// @ranks 64
// @on shm one-ring mixed
#define ROUNDS 2
#define SIZE_BITS 15
#include "random_traffic.c"
