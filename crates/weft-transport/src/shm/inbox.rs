//! A lock-free queue of frames with many writers and one reader.
//!
//! A writer claims any free cell, fills it, and pushes it on a stack with one compare-and-swap. The
//! reader takes the whole stack and reads it oldest first. A cell has no place in the order until it
//! is whole, so a writer that stops or dies at any instruction costs the others one cell at most.
//! It signs the cell before it copies, and so the reader can free that one too after its death.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::word::{Apart, Sleeper, Word};

/// Cells come in groups of one size, each with a word that has a bit for each cell.
pub const GROUPS: usize = 6;

/// Writers that wait for room share a bit if their numbers differ by a multiple of this.
pub const WAITER_BITS: usize = 1024;

/// The bits of [`Control::newest`] and of a [`Header`] that hold a cell's number plus one.
const LINK: u64 = (1 << 9) - 1;
/// A bit of [`Control::newest`]: a ring that the reader does not poll has a frame.
const RING_HAS_FRAME: u64 = 1 << 9;

/// The label in the header of a cell that its writer is filling. No frame has it.
const FILLING: u16 = u16::MAX;

/// A longer frame's cell is freed at once, so that its writer can copy while the reader does.
const LONGEST_BATCHED: usize = 1 << 10;

/// All of an inbox but its cells. It is valid when zeroed.
#[derive(Default)]
#[repr(C)]
pub struct Control<W> {
    /// The top of the stack, which is all that an empty poll reads.
    newest: Apart<W>,
    claimed: Apart<[W; GROUPS]>,
    reader: Apart<Sleeper<W>>,
    has_waiters: Apart<W>,
    waiters: Apart<[W; WAITER_BITS / 64]>,
}

#[derive(Clone, Copy)]
pub struct Group {
    /// At most 64.
    pub cells: u32,
    pub longest_frame: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell(u16);

impl Cell {
    #[inline(always)]
    pub fn group(self) -> usize {
        usize::from(self.0 / 64)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0 % 64)
    }

    #[inline(always)]
    fn linked_by(word: u64) -> Option<Self> {
        ((word & LINK) as u16).checked_sub(1).map(Self)
    }
}

/// The storage of one inbox, zeroed at first.
pub trait Memory {
    type Word: Word;

    /// At most [`GROUPS`], with the shortest cells first.
    fn groups(&self) -> &[Group];
    fn control(&self) -> &Control<Self::Word>;
    fn header(&self, cell: Cell) -> &Self::Word;

    /// # Safety
    /// No other process touches the cell meanwhile.
    unsafe fn write(&self, cell: Cell, len: usize, fill: impl FnOnce(&mut [u8]));

    /// # Safety
    /// As for [`Self::write`].
    unsafe fn read(&self, cell: Cell, len: usize, take: impl FnOnce(&[u8]));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The reader's number for the writer, of 24 bits.
    pub sender: u32,
    pub label: u16,
    /// Of 15 bits.
    pub len: usize,
}

impl Header {
    #[inline(always)]
    fn filling(sender: u32) -> u64 {
        Self { sender, label: FILLING, len: 0 }.to_word()
    }

    #[inline(always)]
    fn to_word(self) -> u64 {
        u64::from(self.sender) << 40 | u64::from(self.label) << 24 | (self.len as u64) << 9
    }

    #[inline(always)]
    fn from_word(word: u64) -> Self {
        let len = (word >> 9) as usize & ((1 << 15) - 1);
        Self { sender: (word >> 40) as u32, label: (word >> 24) as u16, len }
    }
}

pub struct Writer<M> {
    memory: M,
    sender: u32,
}

impl<M: Memory> Writer<M> {
    pub fn new(memory: M, sender: u32) -> Self {
        Self { memory, sender }
    }

    /// The groups that could hold `len` bytes: each one's number, its word, and its cells' bits.
    #[inline(always)]
    fn groups_for(&self, len: usize) -> impl Iterator<Item = (u16, &M::Word, u64)> {
        let groups = (0..).zip(self.memory.groups()).zip(&self.memory.control().claimed.0);
        let long_enough = groups.filter(move |((_, group), _)| len <= group.longest_frame);
        long_enough.map(|((number, group), word)| (number, word, u64::MAX >> (64 - group.cells)))
    }

    /// The lowest free cell, so that a quiet inbox keeps to a few pages.
    pub(super) fn claim(&self, len: usize) -> Option<Cell> {
        for (group, claimed, cells) in self.groups_for(len) {
            let mut free = cells & !claimed.load(Relaxed);
            while free != 0 {
                let index = free.trailing_zeros();
                if claimed.fetch_or(1 << index, Acquire) & 1 << index == 0 {
                    let cell = Cell(group * 64 + index as u16);
                    self.memory.header(cell).store(Header::filling(self.sender), Relaxed);
                    return Some(cell);
                }
                free = cells & !claimed.load(Relaxed);
            }
        }
        None
    }

    /// Adds a frame, unless no cell is free for it.
    #[inline(always)]
    pub fn push(&self, label: u16, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let Some(cell) = self.claim(len) else { return false };
        // SAFETY: the claim keeps other writers out, and the reader does not know of the cell yet.
        unsafe { self.memory.write(cell, len, fill) };
        self.publish(cell, Header { sender: self.sender, label, len });
        true
    }

    fn publish(&self, cell: Cell, header: Header) {
        let (newest, link) = (&self.memory.control().newest.0, u64::from(cell.0) + 1);
        // Guessing that the stack is empty saves fetching its line once to read and again to write.
        let mut top = 0;
        loop {
            self.memory.header(cell).store(header.to_word() | top & LINK, Relaxed);
            match newest.compare_exchange(top, top & !LINK | link, AcqRel) {
                Ok(_) => return,
                Err(found) => top = found,
            }
        }
    }

    /// Tells the reader to look at the rings that it does not poll.
    pub fn point_to_ring(&self) {
        self.memory.control().newest.0.fetch_or(RING_HAS_FRAME, AcqRel);
    }

    /// Whether the reader sleeps, after [`Self::push`] or [`Self::point_to_ring`].
    #[inline(always)]
    pub fn needs_waking(&self) -> bool {
        self.memory.control().reader.0.needs_waking()
    }

    /// Asks to be woken when the reader frees a cell. False if there is one for `len` bytes now.
    pub fn await_room(&self, len: usize) -> bool {
        let (control, bit) = (self.memory.control(), self.sender as usize % WAITER_BITS);
        let is_full = |read: fn(&M::Word) -> u64| {
            self.groups_for(len).all(|(_, claimed, cells)| read(claimed) == cells)
        };
        if !is_full(|word| word.load(Relaxed)) {
            return false;
        }
        control.waiters.0[bit / 64].fetch_or(1 << (bit % 64), Relaxed);
        control.has_waiters.0.swap(1, Release);
        // Both ends write the word, so one of them sees what the other did before.
        is_full(|word| word.fetch_or(0, AcqRel))
    }
}

pub struct Reader<M> {
    memory: M,
    /// The cells that have been taken off the stack and not read, newest first.
    taken: Vec<Cell>,
    /// The cells that have been read and not freed.
    read: [u64; GROUPS],
    ring_has_frame: bool,
}

impl<M: Memory> Reader<M> {
    pub fn new(memory: M) -> Self {
        let cells = memory.groups().iter().map(|group| group.cells as usize).sum();
        Self { memory, taken: Vec::with_capacity(cells), read: [0; GROUPS], ring_has_frame: false }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.memory.control().newest.0.load(Relaxed) == 0
    }

    /// Takes what has been pushed, once all that was taken before has been read.
    pub fn refill(&mut self) {
        let newest = &self.memory.control().newest.0;
        if !self.taken.is_empty() || newest.load(Relaxed) == 0 {
            return;
        }
        let mut word = newest.swap(0, Acquire);
        self.ring_has_frame |= word & RING_HAS_FRAME != 0;
        while let Some(cell) = Cell::linked_by(word) {
            assert!(self.taken.len() < self.taken.capacity(), "a peer has damaged the inbox");
            self.taken.push(cell);
            word = self.memory.header(cell).load(Relaxed);
        }
    }

    /// Whether [`Self::refill`] has found that a writer points to a ring; true once for each time.
    pub fn take_pointer_to_ring(&mut self) -> bool {
        std::mem::take(&mut self.ring_has_frame)
    }

    /// The header of the oldest frame that [`Self::refill`] has taken.
    #[inline(always)]
    pub fn peek(&self) -> Option<Header> {
        Some(Header::from_word(self.memory.header(*self.taken.last()?).load(Relaxed)))
    }

    /// Shows the `len` bytes of that frame to `take`. [`Self::free`] must follow a run of these.
    #[inline(always)]
    pub fn pop(&mut self, len: usize, take: impl FnOnce(&[u8])) {
        let Some(cell) = self.taken.pop() else { return };
        // SAFETY: the cell's writer has finished with it, and its bit keeps the others out.
        unsafe { self.memory.read(cell, len, take) };
        self.read[cell.group()] |= 1 << cell.index();
        if len > LONGEST_BATCHED {
            self.free();
        }
    }

    /// Gives the cells that have been read back to the writers.
    pub fn free(&mut self) {
        for (read, claimed) in self.read.iter_mut().zip(&self.memory.control().claimed.0) {
            if *read != 0 {
                claimed.fetch_and(!std::mem::take(read), AcqRel);
            }
        }
    }

    /// Takes back the cell that a dead writer was filling, if any. [`Self::free`] must follow.
    pub fn seize(&mut self, sender: u32) {
        for (group, Group { cells, .. }) in (0..).zip(self.memory.groups()) {
            // A look at a cell that has never been used would have its page allocated.
            let claimed = self.memory.control().claimed.0[usize::from(group)].load(Relaxed);
            for index in (0..*cells as u16).filter(|index| claimed & 1 << index != 0) {
                let header = self.memory.header(Cell(group * 64 + index));
                if header.load(Relaxed) == Header::filling(sender) {
                    header.store(0, Relaxed);
                    self.read[usize::from(group)] |= 1 << index;
                }
            }
        }
    }

    /// After [`Self::free`], calls `wake` with the bit of each writer that has asked for room.
    pub fn take_waiters(&self, mut wake: impl FnMut(usize)) {
        let Control { has_waiters, waiters, .. } = self.memory.control();
        if has_waiters.0.load(Relaxed) == 0 || has_waiters.0.swap(0, Acquire) == 0 {
            return;
        }
        for (first, word) in (0..).step_by(64).zip(&waiters.0) {
            let mut bits = if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Relaxed) };
            while bits != 0 {
                wake(first + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }

    /// Asks the next writer to wake the reader. False if something is waiting.
    pub fn prepare_sleep(&self) -> bool {
        let control = self.memory.control();
        control.reader.0.set(true);
        // Both ends write the word, so one of them sees what the other did before.
        self.taken.is_empty() && control.newest.0.fetch_or(0, AcqRel) == 0
    }

    pub fn cancel_sleep(&self) {
        self.memory.control().reader.0.set(false);
    }
}
