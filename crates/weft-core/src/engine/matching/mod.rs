//! The queues of posted receives and of unexpected messages (MPI 5.0, section 3.5).
//!
//! Both work alike. New entries wait in a plain queue, where traffic that matches in order finds
//! them with no hashing. An entry that a search has to pass over moves to a hash index and is
//! never passed over again. So a match takes constant time however deep the queue is. Everything
//! in the index is older than everything in the plain queue.

mod index;
mod posted;
mod unexpected;

pub use posted::Posted;
pub use unexpected::Unexpected;

use super::message::{Envelope, Pattern};

/// An entry that can be withdrawn by a number, which no other entry of its queue has.
pub trait Identified {
    fn id(&self) -> Option<u64>;
}

impl<Key, T: Identified> Identified for (Key, T) {
    fn id(&self) -> Option<u64> {
        self.1.id()
    }
}

/// Entries that a search may pass over without indexing them, since hashing would cost more.
const SCAN: usize = 8;

/// The most entries outside the index, which bounds the work of one search.
const UNINDEXED: usize = 256;

/// The one of the four patterns that match `envelope` which has this [`shape`].
#[inline]
fn pattern_of(envelope: &Envelope, shape: usize) -> Pattern {
    Pattern {
        context: envelope.context,
        source: (shape & 1 == 0).then_some(envelope.source),
        tag: (shape & 2 == 0).then_some(envelope.tag),
    }
}

/// Which wildcards `pattern` has, as a number from 0 to 3.
fn shape(pattern: &Pattern) -> usize {
    usize::from(pattern.source.is_none()) | usize::from(pattern.tag.is_none()) << 1
}

#[cfg(test)]
mod tests;
