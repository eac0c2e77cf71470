//! Collective communication (MPI 5.0, chapter 6, and the neighbourhood collectives of chapter 8).
//!
//! A [`Team`] gives each call an [`Exchange`], whose `async` methods are the operations. A [`Call`]
//! runs one of them in its blocking, nonblocking or persistent form, so each algorithm is written
//! once. `selection` lists the algorithms with their preconditions.
//!
//! The futures lend their own memory to the engine, so one that has been polled must be polled to
//! its end, as `Process::block_on` and `Process::spawn` do.

mod algorithm;
mod blocks;
mod call;
mod exchange;
mod hosts;
mod kept;
mod link;
mod messenger;
mod selection;
mod shortcuts;
mod team;
mod values;
mod workspace;

pub use algorithm::neighbor::Neighbors;
pub use blocks::{Blocks, Shares};
pub use call::Call;
pub use exchange::{Exchange, Root};
pub use hosts::Hosts;
pub use messenger::Messenger;
pub use team::{Reservation, Team};
pub use values::Plain;
