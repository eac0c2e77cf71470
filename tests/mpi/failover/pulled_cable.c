// A pulled cable gives no completion. It also takes the TCP connection that failover needs.
// @ranks 2
// @on rxe
// @abi standard
// @env WEFT_TCP_INTERFACE=eth1,eth2
// @prints ; its traffic moves to another rail
// @prints in use again
#include "rails.h"

int main(void) { return cut_and_mend(1, "/run/bin/rail pull 0", "/run/bin/rail plug 0"); }
