use crate::table::settings;

settings! {
    /// Settings of `mpirun`.
    Launch {
        /// The command that starts a program on another host.
        remote_shell: String = "ssh".to_owned(),
    }
}
