// Has the stand-in reset node2's device during traffic. It must then carry data again.
#include "../mpi/failover/rails.h"
#include "stand_in/profile.h"

int main(void) {
    start_traffic();
    await_rails(1);
    pass_traffic(NULL);
    pass_traffic(lab_node() == 2 ? "touch " RESET_FILE "; sleep 4; rm " RESET_FILE : NULL);
    pass_traffic(NULL);
    await_rails(1);
    // The first put learns that the window's keys are out of date, and the second uses new ones.
    pass_traffic(NULL);
    pass_traffic(NULL);
    return finish_traffic();
}
