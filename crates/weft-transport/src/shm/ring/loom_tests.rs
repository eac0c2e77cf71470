//! The shipped ring code on loom's atomics: every weak-memory outcome of every interleaving
//! with up to three preemptions.

use std::cell::RefCell;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

use super::*;

const CELLS: usize = 2;
const DATA_LINES: usize = 4;

impl Word for AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }
}

/// Loom runs its threads on one real thread, so `Rc` and `RefCell` serve, and add no ordering.
struct Model {
    stamps: [AtomicU64; CELLS],
    consumed: AtomicU64,
    /// One for each line of `bytes`. Loom fails the test if two accesses to one of them race.
    race_detectors: [UnsafeCell<()>; CELLS + DATA_LINES],
    bytes: RefCell<[u8; (CELLS + DATA_LINES) * LINE]>,
}

fn first_line(place: Place) -> usize {
    match place {
        Place::Cell(cell) => cell,
        Place::Data(offset) => CELLS + offset / LINE,
    }
}

impl Memory for Rc<Model> {
    type Word = AtomicU64;

    fn cells(&self) -> u32 {
        CELLS as u32
    }

    fn data_len(&self) -> u32 {
        (DATA_LINES * LINE) as u32
    }

    fn stamp(&self, cell: usize) -> &AtomicU64 {
        &self.stamps[cell]
    }

    fn consumed(&self) -> &AtomicU64 {
        &self.consumed
    }

    unsafe fn write(&self, place: Place, len: usize, fill: impl FnOnce(&mut [u8])) {
        let line = first_line(place);
        for detector in &self.race_detectors[line..][..len.div_ceil(LINE)] {
            detector.with_mut(|_| ());
        }
        fill(&mut self.bytes.borrow_mut()[line * LINE..][..len]);
    }

    unsafe fn read(&self, place: Place, len: usize, take: impl FnOnce(&[u8])) {
        let line = first_line(place);
        for detector in &self.race_detectors[line..][..len.div_ceil(LINE)] {
            detector.with(|_| ());
        }
        take(&self.bytes.borrow()[line * LINE..][..len]);
    }
}

/// Sends frames of these lengths from cursors that stand at `start`.
fn check(start: Cursor, lengths: &'static [usize]) {
    let mut explorer = loom::model::Builder::new();
    explorer.preemption_bound = Some(3);
    explorer.check(move || {
        let model = Rc::new(Model {
            stamps: std::array::from_fn(|_| AtomicU64::new(u64::from(start.cells) << 32)),
            consumed: AtomicU64::new(start.to_word()),
            race_detectors: std::array::from_fn(|_| UnsafeCell::new(())),
            bytes: RefCell::new([0; _]),
        });
        let mut writer = Writer { memory: model.clone(), next: start, consumed: start };
        let mut reader = Reader { next: start, ..Reader::new(model) };
        let writing = loom::thread::spawn(move || {
            for (label, &len) in (300..).zip(lengths) {
                while !writer.push(label, len, |slot| slot.fill(label as u8)) {
                    loom::thread::yield_now();
                }
            }
        });
        for (expected, &len) in (300..).zip(lengths) {
            let check_frame = |label, bytes: &[u8]| {
                assert_eq!((label, bytes), (expected, &vec![expected as u8; len][..]));
            };
            while !reader.pop(check_frame) {
                loom::thread::yield_now();
            }
        }
        writing.join().unwrap();
        assert!(!reader.has_frame());
    });
}

#[test]
fn cells_are_reused_only_after_they_are_read() {
    check(Cursor::default(), &[INLINE, 1, 0, INLINE]);
}

#[test]
fn data_that_skips_the_end_of_the_ring_is_reused_only_after_it_is_read() {
    check(Cursor::default(), &[INLINE + 1, 2 * LINE, LINE + 1, 8]);
}

#[test]
fn counters_wrap() {
    let start = Cursor { cells: u32::MAX - 1, bytes: 0u32.wrapping_sub(LINE as u32) };
    check(start, &[2 * LINE, 8, 2 * LINE]);
}
