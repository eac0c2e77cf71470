//! What this chapter keeps between calls, and its part in the start and the end of MPI.

use std::sync::{Arc, LazyLock, Mutex, Weak};

use weft_core::Result;
use weft_core::comm::Comm;
use weft_core::dynamic::{self, Names, OwnLaunchers, Ports};
use weft_core::process::Process;

use crate::handle::Id;

pub static PORTS: LazyLock<Ports> = LazyLock::new(Ports::default);
pub static NAMES: LazyLock<Names> = LazyLock::new(Names::default);
pub static LAUNCHERS: LazyLock<OwnLaunchers> = LazyLock::new(OwnLaunchers::default);

/// The handle is remembered with its object, because its number may be given out again.
static PARENT: Mutex<Option<(Id<Comm>, Weak<Comm>)>> = Mutex::new(None);

/// In a spawned job, connects to the parents, which wait for that.
pub fn connect_to_parent(world: &Comm) -> Result<()> {
    if let Some(parent) = dynamic::connect_to_parent(world)? {
        *PARENT.lock().unwrap() = Some((Id::register(parent.clone())?, Arc::downgrade(&parent)));
    }
    Ok(())
}

/// Null once the program has freed or disconnected it.
pub fn parent() -> Id<Comm> {
    match &*PARENT.lock().unwrap() {
        Some((id, object))
            if id.get().is_some_and(|comm| std::ptr::eq(&*comm, object.as_ptr())) =>
        {
            *id
        }
        _ => Id::NULL,
    }
}

/// Call this before the process is finalized: its spawned jobs may still need answers from it.
pub fn finish(process: &Process) {
    PORTS.close_all();
    NAMES.withdraw(process);
    process.requests.wait_for_freed_to_other_jobs();
    LAUNCHERS.wait(process);
}
