//! The CUDA driver, once the program has loaded it.
//!
//! Nothing here loads or initialises the driver, or makes a context. No fact about an address is
//! cached, since addresses recur: each use asks the driver, which takes far less time than a copy.

mod allocation;
mod copy;
mod detect;
pub mod driver;
pub mod foreign;
mod gpu;
pub mod gpudirect;
pub mod ipc;
pub mod kernel;
mod options;
mod pool;
mod program_stream;
mod queue;
pub mod usage;

pub use allocation::{Address, Allocation};
pub use copy::{STAGE, copy};
pub use detect::{is_enabled, may_be_loaded};
pub use gpu::{
    Current, Gpu, follow_program, is_busy, is_used, program_fences, release, sweep, unordered,
    wait_for_program,
};
pub use options::{Options, configure, fail, options};
pub use pool::{DeviceBlock, HostBlock};
pub use program_stream::{Hold, ProgramStream, is_any_held};
pub use queue::Fence;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the process, so no state is seen half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
