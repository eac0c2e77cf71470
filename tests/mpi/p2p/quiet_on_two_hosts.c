// As quiet.c, for ranks that have peers both in shared memory and over TCP.
// @ranks 4
// @on mixed
// @args window
#include "quiet.c"
