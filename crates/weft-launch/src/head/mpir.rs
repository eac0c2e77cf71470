//! The MPIR process acquisition interface, through which a parallel debugger finds the ranks.
//!
//! A debugger that starts `mpirun` sets `MPIR_being_debugged` first. The ranks are then held in
//! `MPI_Init` until it has been shown their table and has let `mpirun` go on. One that attaches to a
//! running `mpirun` reads the table, or sets that variable and waits for it.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;

use crate::wire::Processes;

/// The table of a larger job is built only when a debugger asks.
const MAX_UNASKED: usize = 1 << 16;
const MPIR_DEBUG_SPAWNED: c_int = 1;

/// `MPIR_PROCDESC`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: c_int,
}

unsafe extern "C" {
    static mut MPIR_proctable: *const Descriptor;
    static mut MPIR_proctable_size: c_int;
    static mut MPIR_being_debugged: c_int;
    static mut MPIR_debug_state: c_int;
    safe fn MPIR_Breakpoint();
}

pub(super) fn is_being_debugged() -> bool {
    // SAFETY: only a debugger writes it, while this process is stopped.
    unsafe { (&raw const MPIR_being_debugged).read_volatile() != 0 }
}

/// The processes of the first job, until they are published.
pub(super) struct ProcTable {
    size: usize,
    /// Each with the name of its host.
    parts: Vec<(String, Processes)>,
    known: usize,
}

impl ProcTable {
    pub fn new(size: usize) -> Self {
        Self { size, parts: Vec::new(), known: 0 }
    }

    pub fn add(&mut self, host: String, processes: Processes) {
        self.known += processes.pids.len();
        self.parts.push((host, processes));
    }

    /// Publishes the table once it is whole. True if it has just done so, and any debugger has seen it.
    pub fn advance(&mut self) -> bool {
        let is_wanted = self.size <= MAX_UNASKED || is_being_debugged();
        if self.known < self.size || self.parts.is_empty() || !is_wanted {
            return false;
        }
        let leak = |bytes| CString::new(bytes).unwrap_or_default().into_raw().cast_const();
        let none = c"".as_ptr();
        let mut table =
            vec![Descriptor { host_name: none, executable_name: none, pid: 0 }; self.size];
        for (host, Processes { program, pids }) in std::mem::take(&mut self.parts) {
            let (host_name, executable_name) = (leak(host.into_bytes()), leak(program.into_vec()));
            for (rank, pid) in pids {
                if let Some(entry) = table.get_mut(rank as usize) {
                    *entry = Descriptor { host_name, executable_name, pid };
                }
            }
        }
        // SAFETY: only this thread uses the variables, and what they point to is never freed. The
        // size is last, since a debugger may stop the process at any point and go by it.
        unsafe {
            (&raw mut MPIR_proctable).write_volatile(table.leak().as_ptr());
            (&raw mut MPIR_debug_state).write_volatile(MPIR_DEBUG_SPAWNED);
            (&raw mut MPIR_proctable_size).write_volatile(self.size as c_int);
        }
        MPIR_Breakpoint();
        true
    }
}
