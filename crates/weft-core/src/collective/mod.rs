//! Collective communication (MPI 5.0, chapter 6, and the neighbourhood collectives of chapter 8).
//!
//! A [`Team`] gives each call an [`Exchange`], whose `async` methods are the operations. A [`Call`]
//! runs one of them in its blocking, nonblocking or persistent form, so each algorithm is written
//! once. `selection` has the rules that choose among them, and `shared` the memory in which the
//! ranks of a host need no messages.

#![allow(clippy::manual_async_fn, reason = "see `algorithm`, on inlining")]

mod algorithm;
mod backend;
mod blocks;
mod call;
mod device;
mod exchange;
mod hierarchy;
mod owned;
mod placement;
mod selection;
mod shared;
mod sparse;
mod subcomm;
mod team;
mod values;
mod workspace;

pub use algorithm::neighbor::Neighbors;
pub use backend::{Backend, Meter};
pub use blocks::{Blocks, Shares};
pub use call::Call;
pub use exchange::{Exchange, Root, Simulated};
pub use placement::Placement;
pub use shared::{Arena, Domains};
pub use sparse::{Key, widen};
pub use team::{Reservation, Team};
pub use values::Plain;
pub(crate) use workspace::Workspace;
