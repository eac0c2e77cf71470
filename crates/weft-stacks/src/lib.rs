//! Takes the stacks of other processes, and finds the source lines of addresses.
//!
//! Debug information can take gigabytes, and a file that is rewritten while it is mapped kills its
//! reader. So this belongs in a short-lived process on which no job depends.

mod binary;
mod process;
mod thread;

pub use binary::{Binaries, Binary, Frame};
pub use process::{Process, Stack};
pub use thread::Registers;
