//! The line of `-print-all-exitcodes`, in Hydra's form.

use std::collections::HashMap;

use weft_pmi::Layout;

use crate::placement::{HostId, HostTable};
use crate::wire::Exit;

/// The wait status of each rank of the first job that has ended by itself.
#[derive(Default)]
pub(super) struct ExitCodes(HashMap<u32, i32>);

impl ExitCodes {
    /// The first report of a rank counts.
    pub fn add(&mut self, rank: u32, exit: Exit) {
        self.0.entry(rank).or_insert(match exit {
            Exit::Status(status) => i32::from(status) << 8,
            Exit::Signal(signal) => signal,
        });
    }

    /// A rank that the launcher has ended counts as killed by SIGTERM.
    pub fn line(&self, layout: &Layout, hosts: &[HostId], host_table: &HostTable) -> String {
        let mut line = format!("[mpiexec@{}] Exit codes:", host_table.name(HostTable::LOCAL));
        for (number, &host) in (0..).zip(hosts) {
            let code = |rank| self.0.get(&rank).unwrap_or(&libc::SIGTERM).to_string();
            let codes: Vec<_> = layout.ranks_on(number).map(code).collect();
            line += &format!(" [{}] {}", host_table.name(host), codes.join(","));
        }
        line
    }
}
