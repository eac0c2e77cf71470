use crate::table::settings;
use crate::value::Bytes;

settings! {
    /// Settings of `mpirun`, of the compiler wrappers, and of jobs that connect to others.
    Launch {
        /// The hostfile for a job whose hosts neither the command line nor a batch system names.
        default_hostfile: Option<String> = None,
        /// The `--map-by` of an `mpirun` whose command line does not say how to map ranks.
        map_by: Option<String> = None,
        /// The `--bind-to` of an `mpirun` whose command line has none.
        bind_to: Option<String> = None,
        /// The command that starts a program on another host. It is split at spaces, and is given
        /// the host and a shell command as two more arguments.
        remote_shell: String = "ssh -x -T -o BatchMode=yes -o ConnectTimeout=15 -o ServerAliveInterval=0".to_owned(),
        /// The seconds that a host has to answer at the start of a job. A longer time suits slow
        /// logins, and delays the report of a host that is down. It counts for each of ssh's
        /// `ConnectionAttempts` in `WEFT_REMOTE_SHELL`.
        launch_timeout: u32 = 20,
        /// The seconds of network outage that ranks and `mpirun` ride out, or 0 for no limit. A longer
        /// time also delays the end of a job whose host has crashed. With fault tolerance, a silent
        /// host is given up after this time, and the default is 10.
        host_timeout: u32 = 300,
        /// The most hosts that one host logs in to. Beyond it, hosts start each other. With 0 they
        /// never do, which suits hosts that accept logins only from where `mpirun` runs.
        launch_fanout: u32 = 32,
        /// If the addresses of all ranks fit in this, every host gets them at the start. Otherwise a
        /// host fetches those of another when it first needs them, which takes a running `mpirun`.
        launch_prefetch: Bytes = Bytes(1 << 20),
        /// The seconds that ranks have to checkpoint after SIGTERM, SIGHUP, Ctrl-C or `--timeout`.
        /// Background work that does not hold a rank's output has as long after the last rank.
        grace_period: u32 = 30,
        /// End a job in which every rank is certainly blocked for good. Turn it off to keep such a
        /// job for a debugger.
        deadlock_check: bool = true,
        /// Look for misuse of MPI, as `mpirun --check` does, under any launcher. All ranks need the
        /// same value.
        check: bool = false,
        /// Words, separated by commas. `--check` leaves out a finding if one of its calls comes from a
        /// library or a Python file with such a word in its path.
        check_ignore: Option<String> = None,
        /// Print the summary of `mpirun --report` when the job ends, under any launcher.
        report: bool = false,
        /// Under another launcher, such as `srun`, start a process on each host that watches its
        /// ranks. `weft status`, the deadlock check and the report need it there.
        monitor: bool = true,
        /// The seconds that `MPI_Comm_connect` waits for the other side to accept. A longer time
        /// suits a busy server, and delays the error when it will never accept.
        connect_timeout: u32 = 120,
        /// A directory for the names of `MPI_Publish_name`, which one user's separate jobs can then
        /// share. By default a name is known only to the jobs of one `mpirun`.
        name_directory: Option<String> = None,
        /// The compiler that `mpicc` runs. It is split at spaces.
        cc: String = "cc".to_owned(),
        /// The compiler that `mpicxx` runs. It is split at spaces.
        cxx: String = "c++".to_owned(),
        /// The compiler that `mpifort` runs. It is split at spaces.
        fc: String = "gfortran".to_owned(),
    }
}

/// What a warning about an outage says of this value of `WEFT_HOST_TIMEOUT`.
pub fn describe_wait(host_timeout: u32) -> String {
    match host_timeout {
        0 => "the job waits without limit (WEFT_HOST_TIMEOUT)".to_owned(),
        seconds => format!("the job waits up to {seconds} s (WEFT_HOST_TIMEOUT)"),
    }
}
