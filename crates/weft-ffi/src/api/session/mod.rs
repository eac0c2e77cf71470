//! Sessions (MPI 5.0, section 11.3).

pub mod lifecycle;
pub mod process_sets;

use weft_core::process::BufferOwner;

use crate::api::environment::threads::ThreadLevel;
use crate::handle_kind;

pub struct Session {
    level: ThreadLevel,
    /// Unique in this process.
    serial: u64,
}

handle_kind!(Session, Session);

impl Session {
    pub fn buffer_owner(&self) -> BufferOwner {
        BufferOwner::Session(self.serial)
    }
}
