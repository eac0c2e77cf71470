//! How the two ends of a ring agree on its start and its end. Each word has one writer.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::word::Word;

/// What the reader says, in this order.
const ACCEPTED: u64 = 1;
const REVOKED: u64 = 2;
const RELEASED: u64 = 3;

/// What the writer says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closed {
    /// It has not announced the ring in the inbox, and will not.
    Unused = 1,
    Used = 2,
}

#[derive(Default)]
#[repr(C)]
pub struct Lease<W> {
    reader: W,
    writer: W,
}

/// The reader's side.
impl<W: Word> Lease<W> {
    /// The reader has mapped the ring and the writer's pool.
    pub fn accept(&self) {
        self.reader.store(ACCEPTED, Release);
    }

    /// Asks the writer to close the ring.
    pub fn revoke(&self) {
        self.reader.store(REVOKED, Release);
    }

    /// The reader has read every frame, and given back every bounce buffer.
    pub fn release(&self) {
        self.reader.store(RELEASED, Release);
    }

    /// Once this is true, every frame that the ring will ever hold is visible.
    pub fn is_closed(&self, how: Closed) -> bool {
        self.writer.load(Acquire) == how as u64
    }
}

/// The writer's side.
impl<W: Word> Lease<W> {
    pub fn is_accepted(&self) -> bool {
        self.reader.load(Acquire) >= ACCEPTED
    }

    pub fn is_revoked(&self) -> bool {
        self.reader.load(Acquire) == REVOKED
    }

    pub fn is_released(&self) -> bool {
        self.reader.load(Acquire) == RELEASED
    }

    pub fn close(&self, how: Closed) {
        self.writer.store(how as u64, Release);
    }
}
