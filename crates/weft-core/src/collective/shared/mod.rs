//! The memory in which the ranks of a host run collectives without messages.
//!
//! `arena` lays it out, `post` has the protocol, `tree` says who reads whom, and `setup` maps it.

mod arena;
mod post;
mod setup;
mod tree;

pub use arena::{Arena, LONGEST_POST};
pub use post::{Post, Shm};
pub use setup::{Refusal, map_arena};
pub use tree::{Domains, Group, RADIX, Tree, split_point};

/// A reduction in shared memory needs room on the stack for an element.
pub const LONGEST_ELEMENT: usize = 2048;
