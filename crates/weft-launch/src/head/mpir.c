// The symbols of the MPIR process acquisition interface, which mpir.rs drives. They are in C because
// a debugger looks their C types up, and because link-time optimisation cannot reach them here.

typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

MPIR_PROCDESC *MPIR_proctable = 0;
int MPIR_proctable_size = 0;
volatile int MPIR_being_debugged = 0;
volatile int MPIR_debug_state = 0;
char *MPIR_debug_abort_string = 0;

// Only the presence of these counts.
// mpirun is no rank.
int MPIR_i_am_starter = 1;
// mpirun holds the ranks itself, so they have no MPIR_debug_gate for the debugger to open.
int MPIR_partial_attach_ok = 1;
// The ranks are caught inside the library, and the user wants to see the program.
int MPIR_force_to_main = 1;
// There is no library for reading message queues.
int MPIR_ignore_queues = 1;

__attribute__((noinline)) void MPIR_Breakpoint(void) { __asm__ volatile("" ::: "memory"); }
