//! Who owns which bounce buffer. The ring carries a [`Descriptor`] in place of a frame that lies in one.
//!
//! Each rank has one pool for all its peers, so long frames cost it the same memory however many
//! ranks share the host. A reader gives a buffer back by flipping its bit in a word that only that
//! reader writes.
//!
//! A core that has just read a line can write it with little traffic between the caches, whereas any
//! other core must first take the line away. So a part of the pool is lent: the reader keeps such a
//! buffer for its next frame to the same peer, until the owner recalls it.

use std::sync::atomic::Ordering::{Acquire, Release};

use zerocopy::{Immutable, IntoBytes, TryFromBytes};

use super::word::Word;

/// The buffers of a pool, which a word has bits for.
pub const BUFFERS: u32 = 48;

/// One buffer in this many may be lent. The others come back even from a peer that goes idle.
const LENT_ONE_IN: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Handover {
    /// The sender's buffer, which the reader gives back.
    Transient,
    /// The sender's buffer, which the reader keeps.
    Lent,
    /// The reader's own buffer, which the sender had kept.
    Returning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Buffer {
    pub index: u8,
    pub handover: Handover,
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Descriptor {
    pub len: u32,
    pub kind: u8,
    pub buffer: Buffer,
}

/// A rank's own buffers that no connection has.
#[derive(Default)]
pub struct FreeList {
    free: u64,
    /// How many more may be lent.
    lendable: u32,
}

impl FreeList {
    pub fn new(buffers: u32) -> Self {
        Self { free: (1 << buffers) - 1, lendable: buffers / LENT_ONE_IN }
    }

    pub fn is_empty(&self) -> bool {
        self.free == 0
    }

    #[cfg(test)]
    pub fn len(&self) -> u32 {
        self.free.count_ones()
    }

    pub fn can_lend(&self) -> bool {
        self.lendable > 0 && !self.is_empty()
    }
}

/// One end's view of the buffers that a connection uses. Each field has a bit for each buffer.
#[derive(Default)]
pub struct Ownership {
    /// Ours that the peer will give back once it has read them.
    transient: u64,
    /// Ours that are lent to the pair, wherever they are now.
    lent: u64,
    /// The lent ones that have come back with a frame.
    ours_here: u64,
    /// The peer's that we keep.
    theirs_here: u64,
    /// The peer's word as last seen, and our own.
    flipped_there: u64,
    flipped_here: u64,
}

#[inline(always)]
fn take_lowest(bits: &mut u64, handover: Handover) -> Option<Buffer> {
    let index = std::num::NonZero::new(*bits)?.trailing_zeros() as u8;
    *bits &= *bits - 1;
    Some(Buffer { index, handover })
}

/// The writer's side. A buffer that it has taken must be sent.
impl Ownership {
    /// A buffer that this end has read last.
    #[inline(always)]
    pub fn take_warm(&mut self) -> Option<Buffer> {
        take_lowest(&mut self.theirs_here, Handover::Returning)
            .or_else(|| take_lowest(&mut self.ours_here, Handover::Lent))
    }

    pub fn take_free(&mut self, list: &mut FreeList) -> Option<Buffer> {
        let (handover, owned) = match list.can_lend() {
            true => (Handover::Lent, &mut self.lent),
            false => (Handover::Transient, &mut self.transient),
        };
        let buffer = take_lowest(&mut list.free, handover)?;
        *owned |= 1 << buffer.index;
        list.lendable -= u32::from(handover == Handover::Lent);
        Some(buffer)
    }

    /// Whether the peer has buffers that it will give back unasked.
    pub fn has_transient(&self) -> bool {
        self.transient != 0
    }

    #[cfg(test)]
    pub fn held(&self) -> u32 {
        (self.transient | self.lent).count_ones()
    }

    pub fn has_lent(&self) -> bool {
        self.lent != 0
    }

    /// Frees the buffers that the peer has given back through `flipped`.
    pub fn reclaim(&mut self, flipped: &impl Word, list: &mut FreeList) {
        let word = flipped.load(Acquire);
        let buffers = std::mem::replace(&mut self.flipped_there, word) ^ word;
        self.free(buffers, list);
    }

    /// Frees the lent buffers that are here. The peer has to be asked for the others.
    pub fn recall(&mut self, list: &mut FreeList) {
        let buffers = std::mem::take(&mut self.ours_here);
        self.free(buffers, list);
    }

    /// After the last [`Self::reclaim`] from a ring. The next ring's word starts at zero.
    pub fn end_writing(&mut self) {
        self.flipped_there = 0;
    }

    /// Frees all that a dead peer had, or had yet to read.
    pub fn seize(&mut self, list: &mut FreeList) {
        self.free(self.transient | self.lent, list);
        *self = Self::default();
    }

    fn free(&mut self, buffers: u64, list: &mut FreeList) {
        let is_out = buffers & !(self.transient | self.lent) == 0;
        assert!(is_out, "a peer has given back a bounce buffer that it did not have");
        list.lendable += (buffers & self.lent).count_ones();
        list.free |= buffers;
        self.transient &= !buffers;
        self.lent &= !buffers;
    }
}

/// The reader's side.
impl Ownership {
    /// Disposes of a buffer whose frame has been read.
    #[inline(always)]
    pub fn release(&mut self, Buffer { index, handover }: Buffer, flipped: &impl Word) {
        match handover {
            Handover::Transient => self.give_back(1 << index, flipped),
            Handover::Lent => self.theirs_here |= 1 << index,
            Handover::Returning => self.ours_here |= self.lent & 1 << index,
        }
    }

    pub fn answer_recall(&mut self, flipped: &impl Word) {
        let buffers = std::mem::take(&mut self.theirs_here);
        self.give_back(buffers, flipped);
    }

    /// Gives back all that is kept, through a ring that is read no more.
    pub fn end_reading(&mut self, flipped: &impl Word) {
        self.answer_recall(flipped);
        self.flipped_here = 0;
    }

    #[inline(always)]
    fn give_back(&mut self, buffers: u64, flipped: &impl Word) {
        self.flipped_here ^= buffers;
        flipped.store(self.flipped_here, Release);
    }
}
