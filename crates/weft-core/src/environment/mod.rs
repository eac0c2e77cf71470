//! The host's name, its clock, and memory for communication (MPI 5.0, chapter 9).

mod clock;
mod memory;

pub use clock::{seconds, seconds_per_tick};
pub use memory::{Allocations, asked_alignment};

/// The name of this host.
pub fn processor_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
