//! The entries of `MPI_INFO_ENV` that are known without MPI running (MPI 5.0, section 11.2.1).

use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::Info;

impl Info {
    /// Describes this program and its host. With no `command_line`, the process's own is used.
    /// Values are cut to `longest` bytes.
    pub fn about_program(mut command_line: Vec<Vec<u8>>, longest: usize) -> Self {
        if command_line.is_empty() {
            command_line.extend(std::env::args_os().map(OsStringExt::into_vec));
        }
        let mut info = Self::new();
        let mut set = |key, value: &[u8]| info.set(key, &value[..value.len().min(longest)]);
        if let Some((command, arguments)) = command_line.split_first() {
            set("command", command);
            if !arguments.is_empty() {
                set("argv", &arguments.join(&b' '));
            }
        }
        let system = rustix::system::uname();
        set("host", system.nodename().to_bytes());
        set("arch", system.machine().to_bytes());
        if let Ok(folder) = std::env::current_dir() {
            set("wdir", folder.as_os_str().as_bytes());
        }
        info
    }
}
