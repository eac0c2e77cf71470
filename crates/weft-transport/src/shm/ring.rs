//! A lock-free ring of frames with one writer and one reader.
//!
//! Each frame takes one cell, which is one cache line: a stamp, and the frame itself if it fits.
//! So a small message crosses between cores once. A larger frame lies in a second ring of plain
//! bytes, at a place that both ends work out from the lengths alone. Payload never lands where a
//! stamp is read, so nobody has to clear anything.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::word::Word;

pub const LINE: usize = 64;
/// The longest frame that travels inside its cell.
pub const INLINE: usize = LINE - size_of::<u64>();

/// How many cells ahead of a run of frames each end fetches.
const FURTHEST_AHEAD: u32 = 16;
/// After a frame up to this length, the writer takes the lines for another like it while the reader
/// is not looking at them.
const LONGEST_PREPARED: usize = 2 << 10;

/// Where a frame's bytes are.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Cell(usize),
    Data(usize),
}

/// The storage of one ring, zeroed at first.
pub trait Memory {
    type Word: Word;

    /// A power of two.
    fn cells(&self) -> u32;
    /// A power of two, and at least twice the longest frame.
    fn data_len(&self) -> u32;
    /// `cell` is below [`Self::cells`].
    fn stamp(&self, cell: usize) -> &Self::Word;
    /// The reader's [`Cursor`].
    fn consumed(&self) -> &Self::Word;

    /// Says that the line at `place` will be used soon. The place need not lie within the ring.
    fn prefetch(&self, _place: Place, _to_write: bool) {}

    /// # Safety
    /// The bytes lie within the ring, and the other end does not touch them meanwhile.
    unsafe fn write(&self, place: Place, len: usize, fill: impl FnOnce(&mut [u8]));

    /// # Safety
    /// As for [`Self::write`].
    unsafe fn read(&self, place: Place, len: usize, take: impl FnOnce(&[u8]));
}

/// Cells and data bytes since the start, both wrapping.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    cells: u32,
    bytes: u32,
}

impl Cursor {
    /// Where the next frame of `len` bytes goes, and the cursor after it.
    #[inline(always)]
    fn advance(self, len: usize, memory: &impl Memory) -> (Place, Cursor) {
        let cells = self.cells.wrapping_add(1);
        if len <= INLINE {
            return (Place::Cell(self.cell(memory)), Cursor { cells, ..self });
        }
        let size = memory.data_len() as usize;
        assert!(len <= size / 2, "a frame of {len} bytes does not fit its shared-memory ring");
        let padded = len.next_multiple_of(LINE);
        let offset = self.bytes as usize & (size - 1);
        let (start, skipped) =
            if offset + padded > size { (0, size - offset) } else { (offset, 0) };
        let bytes = self.bytes.wrapping_add((skipped + padded) as u32);
        (Place::Data(start), Cursor { cells, bytes })
    }

    #[inline(always)]
    fn cell(self, memory: &impl Memory) -> usize {
        (self.cells & (memory.cells() - 1)) as usize
    }

    #[inline(always)]
    fn to_word(self) -> u64 {
        u64::from(self.cells) << 32 | u64::from(self.bytes)
    }

    /// Fetches cells ahead of the `streak`th frame of a run, so that their ways between the cores
    /// overlap. It gets further ahead as the run goes on, since a short one would only waste them.
    #[inline(always)]
    fn prefetch_cells(self, streak: u32, memory: &impl Memory, to_write: bool) {
        let fetch = |ahead: u32| {
            let later = Cursor { cells: self.cells.wrapping_add(ahead), ..self };
            memory.prefetch(Place::Cell(later.cell(memory)), to_write);
        };
        if streak > FURTHEST_AHEAD {
            fetch(FURTHEST_AHEAD);
        } else if streak >= 2 {
            fetch(streak - 1);
            fetch(streak);
        }
    }

    fn from_word(word: u64) -> Self {
        Cursor { cells: (word >> 32) as u32, bytes: word as u32 }
    }
}

// A stamp is the frame's number (32 bits), its length (23) and its label (9).
const LABEL_BITS: u32 = 9;

pub struct Writer<M> {
    pub memory: M,
    next: Cursor,
    /// The reader's cursor as last seen. It is read again only when the ring looks full.
    consumed: Cursor,
}

impl<M: Memory> Writer<M> {
    pub fn new(memory: M) -> Self {
        Self { memory, next: Cursor::default(), consumed: Cursor::default() }
    }

    #[inline(always)]
    fn fits(&self, end: Cursor) -> bool {
        end.cells.wrapping_sub(self.consumed.cells) <= self.memory.cells()
            && end.bytes.wrapping_sub(self.consumed.bytes) <= self.memory.data_len()
    }

    /// Whether [`Self::push`] would take a frame of `len` bytes.
    #[inline(always)]
    pub fn has_room(&mut self, len: usize) -> bool {
        self.has_room_up_to(self.next.advance(len, &self.memory).1)
    }

    /// Looks how far the reader has come, which is what [`Self::has_new_room`] compares with.
    #[inline(always)]
    pub fn see_reader(&mut self) {
        self.consumed = Cursor::from_word(self.memory.consumed().load(Acquire));
    }

    #[inline(always)]
    fn has_room_up_to(&mut self, end: Cursor) -> bool {
        self.fits(end) || {
            self.see_reader();
            self.fits(end)
        }
    }

    /// Adds a frame with a label of 9 bits, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, label: u16, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let (place, end) = self.next.advance(len, &self.memory);
        if !self.has_room_up_to(end) {
            return false;
        }
        // SAFETY: `advance` keeps the place within the ring. The reader has released these bytes,
        // and does not look at them again before it sees the stamp.
        unsafe { self.memory.write(place, len, fill) };
        let stamp = u64::from(end.cells) << 32 | (len as u64) << LABEL_BITS | u64::from(label);
        self.memory.stamp(self.next.cell(&self.memory)).store(stamp, Release);
        self.next = end;
        if (INLINE + 1..=LONGEST_PREPARED).contains(&len) {
            let offset = end.bytes as usize & (self.memory.data_len() as usize - 1);
            for line in (offset..offset + len).step_by(LINE) {
                self.memory.prefetch(Place::Data(line), true);
            }
        }
        true
    }

    /// How many it has written. The count wraps.
    pub fn frames(&self) -> u32 {
        self.next.cells
    }

    /// Prepares for more frames, after `streak` with no pause between them.
    #[inline(always)]
    pub fn run_ahead(&self, streak: u32) {
        self.next.prefetch_cells(streak, &self.memory, true);
    }

    /// Whether the reader has taken anything since the writer last looked.
    pub fn has_new_room(&self) -> bool {
        self.memory.consumed().load(Acquire) != self.consumed.to_word()
    }
}

pub struct Reader<M> {
    pub memory: M,
    next: Cursor,
    /// Frames taken since the ring was last found empty.
    streak: u32,
}

impl<M: Memory> Reader<M> {
    pub fn new(memory: M) -> Self {
        Self { memory, next: Cursor::default(), streak: 0 }
    }

    /// How many it has read. The count wraps.
    pub fn frames(&self) -> u32 {
        self.next.cells
    }

    #[inline(always)]
    fn waiting_stamp(&self) -> Option<u32> {
        let stamp = self.memory.stamp(self.next.cell(&self.memory)).load(Acquire);
        ((stamp >> 32) as u32 == self.next.cells.wrapping_add(1)).then_some(stamp as u32)
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.waiting_stamp().is_some()
    }

    /// Like a [`Self::pop`] that finds nothing, it ends a run of frames.
    #[inline(always)]
    pub fn is_empty(&mut self) -> bool {
        let is_empty = !self.has_frame();
        if is_empty {
            self.streak = 0;
        }
        is_empty
    }

    /// Shows the ring, its oldest frame and that frame's label to `take`, and frees it. False if there is none.
    #[inline(always)]
    pub fn pop(&mut self, take: impl FnOnce(&M, u16, &[u8])) -> bool {
        let Some(stamp) = self.waiting_stamp() else {
            self.streak = 0;
            return false;
        };
        self.streak = self.streak.wrapping_add(1);
        self.next.prefetch_cells(self.streak, &self.memory, false);
        let len = (stamp >> LABEL_BITS) as usize;
        let label = (stamp & ((1 << LABEL_BITS) - 1)) as u16;
        let (place, end) = self.next.advance(len, &self.memory);
        // SAFETY: `advance` keeps the place within the ring. The stamp says that the writer is
        // done with these bytes, and it leaves them alone until `consumed` has passed them.
        unsafe {
            self.memory.read(
                place,
                len,
                #[inline(always)]
                |bytes| take(&self.memory, label, bytes),
            )
        };
        self.memory.consumed().store(end.to_word(), Release);
        self.next = end;
        true
    }
}

/// The two ends of a ring whose counters have come as far as `start`.
#[cfg(test)]
pub fn ends_at<M: Memory + Clone>(memory: M, start: u64) -> (Writer<M>, Reader<M>) {
    let next = Cursor::from_word(start);
    (
        Writer { memory: memory.clone(), next, consumed: next },
        Reader { next, ..Reader::new(memory) },
    )
}
