// Prints a line for each SIGUSR1 and SIGXCPU, and ends at SIGUSR2. It is no MPI program.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigaddset(&wanted, SIGUSR2);
    sigaddset(&wanted, SIGXCPU);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    setlinebuf(stdout);
    puts("ready");
    for (int number; sigwait(&wanted, &number) == 0 && number != SIGUSR2;) {
        printf("%s %s\n", number == SIGUSR1 ? "USR1" : "XCPU", getenv("PMI_RANK"));
    }
    return 0;
}
