use crate::collectives::Collectives;
use crate::table::settings;
use crate::value::{Bytes, InitialErrhandler, Transports};

settings! {
    /// Settings that are not tied to one network or to the launcher.
    General {
        /// The transports that Weft may choose from for each pair of ranks. `rdma` is verbs, or
        /// libfabric on EFA, Slingshot and Omni-Path. `ofi` is libfabric on any network.
        transports: Transports = Transports { shm: true, rdma: true, ofi: false, tcp: true },
        /// The most memory that a rank holds for messages it has not yet asked for. A lower limit
        /// saves memory, and makes senders wait for the receive sooner.
        unexpected_limit: Bytes = Bytes(256 << 20),
        /// The most ranks of other hosts to which a rank keeps connections. The rest use datagrams, or
        /// take turns. By default it follows the adapter's queue pairs and the limit on open files.
        connections: Option<u32> = None; 1..=1_000_000,
        /// On InfiniBand and RoCE, let a pair of ranks use datagrams until it is busy. When off,
        /// every pair connects before its first message.
        datagrams: bool = true,
        /// Copy large messages straight between the processes of a host, where the kernel allows
        /// it. When off they pass through shared memory, which costs a second copy.
        single_copy: bool = true,
        /// How many busy peers on its host may have a ring of their own to a rank. The others share
        /// its inbox. On a host with at most a quarter as many ranks, every pair has rings.
        shm_rings: u32 = 32,
        /// Algorithms to use wherever their preconditions hold, such as
        /// `allreduce:ring,bcast:binomial`. All ranks need the same value.
        collectives: Collectives = Collectives::default(),
        /// The blocking collective calls that a communicator makes with messages, before its ranks
        /// on each host map memory for them. All ranks need the same value.
        shared_collectives_after: u32 = 32,
        /// The bytes, 4 or 8, that `MPI_REAL`, `MPI_INTEGER` and their kin stand for in Fortran code
        /// whose default kinds a compiler flag has widened. With 0, such a use is an error.
        fortran_type_size: u32 = 0; 0..=8,
        /// The kinds of memory that the program requests, such as `cuda:device`. Weft takes the same
        /// kinds anyway, and repeats those of these in the info key `mpi_memory_alloc_kinds`.
        memory_alloc_kinds: Option<String> = None,
        /// Let the job go on when a rank dies. Calls that need the dead rank then return an error.
        fault_tolerance: bool = false,
        /// The error handler of a communicator until the program gives it another, and of calls
        /// before `MPI_Init`: `mpi_errors_are_fatal`, `mpi_errors_abort` or `mpi_errors_return`.
        initial_errhandler: Option<InitialErrhandler> = None,
        /// Show a warning once for the job. When off, every rank that meets it is heard.
        aggregate_warnings: bool = true,
        /// Directories, separated by colons, whose file system keeps the hosts' caches of a file
        /// coherent although Weft does not know it to. MPI-IO takes no file locks under them.
        coherent_directories: Option<String> = None,
        /// A settings file that is read after the site's and the user's, and so overrides them.
        settings_file: Option<String> = None,
        /// For tests: deal the ranks of each host out to this many pretend hosts, which talk over
        /// the loopback interface.
        pretend_hosts: u32 = 1,
    }
}
