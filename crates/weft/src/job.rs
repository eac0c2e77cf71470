//! Joining the job, and leaving it.

use std::sync::atomic::{AtomicBool, Ordering};

use weft_core::process::Process;
use weft_core::{comm, dynamic, error};
use weft_settings::Settings;

use crate::{Comm, Error};

/// Joins the job, calls `work` with the communicator of all its ranks, and then waits for them.
///
/// If `work` fails, its error is returned at once, since the other ranks may be waiting for this
/// one. The program should then exit, and `mpirun` ends the job.
///
/// A process can do this once. Nothing that communicates can be kept beyond it:
///
/// ```compile_fail
/// let world = weft::run(|world| Ok::<_, weft::Error>(world)).unwrap();
/// ```
pub fn run<T, E: From<Error>>(work: impl FnOnce(Comm<'_>) -> Result<T, E>) -> Result<T, E> {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if HAS_RUN.swap(true, Ordering::AcqRel) {
        return Err(
            error!(Other, "this process has joined its job before, and can only once").into()
        );
    }
    let settings = Settings::from_env().map_err(|problem| error!(Other, "{problem}"))?;
    let process = Process::start(settings)?;
    if process.settings().launch.check && process.rank() == 0 {
        eprintln!("note: --check does not check the calls of the `weft` crate");
    }
    // A window that was not freed is served for as long as the program lives.
    std::mem::forget(process.clone());
    let world = comm::Comm::world(&process);
    // If another job spawned this one, it waits for this.
    dynamic::connect_to_parent(&world)?;
    let result = work(Comm::new(world))?;
    process.finalize()?;
    Ok(result)
}
