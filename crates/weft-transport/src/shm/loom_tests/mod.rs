//! The shipped ring, inbox, doorbell and bounce-buffer code on loom's atomics: every weak-memory outcome
//! of every interleaving with up to three preemptions.

mod inbox;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, fence};
use zerocopy::{IntoBytes, TryFromBytes};

use super::bounce::{Buffer, FreeList, Handover, Ownership};
use super::ring::*;
use super::word::Sleeper;

const CELLS: usize = 2;
const DATA_LINES: usize = 4;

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

/// A ring whose counters have come as far as `start`.
fn ring(start: u64) -> (Writer<Rc<Model>>, Reader<Rc<Model>>) {
    let model = Model {
        stamps: std::array::from_fn(|_| AtomicU64::new(start >> 32 << 32)),
        consumed: AtomicU64::new(start),
        race_detectors: std::array::from_fn(|_| UnsafeCell::new(())),
        bytes: RefCell::new([0; _]),
    };
    ends_at(Rc::new(model), start)
}

fn explore(run: impl Fn() + Send + Sync + 'static) {
    let mut explorer = loom::model::Builder::new();
    explorer.preemption_bound = Some(3);
    explorer.check(run);
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(found) => return found,
            None => loom::thread::yield_now(),
        }
    }
}

/// Sends frames of these lengths.
fn check(start: u64, lengths: &'static [usize]) {
    explore(move || {
        let (mut writer, mut reader) = ring(start);
        let writing = loom::thread::spawn(move || {
            for (label, &len) in (300..).zip(lengths) {
                until(|| writer.push(label, len, |slot| slot.fill(label as u8)).then_some(()));
            }
        });
        for (expected, &len) in (300..).zip(lengths) {
            let check_frame = |_: &_, label, bytes: &[u8]| {
                assert_eq!((label, bytes), (expected, &vec![expected as u8; len][..]));
            };
            until(|| reader.pop(check_frame).then_some(()));
        }
        writing.join().unwrap();
        assert!(!reader.has_frame());
    });
}

#[test]
fn cells_are_reused_only_after_they_are_read() {
    check(0, &[INLINE, 1, 0, INLINE]);
}

#[test]
fn data_that_skips_the_end_of_the_ring_is_reused_only_after_it_is_read() {
    check(0, &[INLINE + 1, 2 * LINE, LINE + 1, 8]);
}

#[test]
fn counters_wrap() {
    let start = u64::from(u32::MAX - 1) << 32 | u64::from(0u32.wrapping_sub(LINE as u32));
    check(start, &[2 * LINE, 8, 2 * LINE]);
}

#[test]
fn a_standing_request_rings_the_doorbell_once_and_a_new_one_at_most_once() {
    for is_standing in [true, false] {
        explore(move || {
            let ((mut writer, reader), sleeper) =
                (ring(0), Rc::new(Sleeper::<AtomicU64>::default()));
            sleeper.set(is_standing);
            let asleep = sleeper.clone();
            let writing = loom::thread::spawn(move || {
                (0..2).filter(|_| writer.push(0, 0, |_| ()) && asleep.needs_waking()).count()
            });
            if !is_standing {
                sleeper.set(true);
            }
            fence(SeqCst);
            reader.has_frame();
            let rings = writing.join().unwrap();
            assert!((usize::from(is_standing)..=1).contains(&rings) && reader.has_frame());
        });
    }
}

/// One end of a connection, whose first end has the pool.
struct End {
    writer: Writer<Rc<Model>>,
    reader: Reader<Rc<Model>>,
    buffers: Ownership,
    pool: Rc<[UnsafeCell<u16>; 3]>,
    given_back: Rc<AtomicU64>,
}

impl End {
    fn pair() -> (End, End) {
        let ((there, back), (answer, home)) = (ring(0), ring(0));
        let (pool, given_back) = (Rc::new([0; 3].map(UnsafeCell::new)), Rc::new(AtomicU64::new(0)));
        let end = |writer, reader| {
            let (pool, given_back) = (pool.clone(), given_back.clone());
            End { writer, reader, buffers: Ownership::default(), pool, given_back }
        };
        (end(there, home), end(answer, back))
    }

    fn take(&mut self, free: &mut FreeList) -> Buffer {
        until(|| {
            self.buffers.reclaim(&*self.given_back, free);
            self.buffers.take_free(free)
        })
    }

    fn send(&mut self, buffer: Buffer, value: u16) {
        // SAFETY: loom fails the test if another access races with this one.
        self.pool[usize::from(buffer.index)].with_mut(|cell| unsafe { *cell = value });
        let fill = |cell: &mut [u8]| cell.copy_from_slice(buffer.as_bytes());
        until(|| self.writer.push(value, size_of::<Buffer>(), fill).then_some(()));
    }

    fn receive(&mut self) {
        let mut take = |_: &_, value, cell: &[u8]| {
            let buffer = Buffer::try_read_from_bytes(cell).unwrap();
            // SAFETY: loom fails the test if another access races with this one.
            assert_eq!(self.pool[usize::from(buffer.index)].with(|cell| unsafe { *cell }), value);
            self.buffers.release(buffer, &*self.given_back);
        };
        until(|| self.reader.pop(&mut take).then_some(()));
    }
}

#[test]
fn a_bounce_buffer_is_reused_only_after_it_is_given_back() {
    explore(|| {
        let ((mut owner, mut peer), free) = (End::pair(), &mut FreeList::new(1));
        let reading = loom::thread::spawn(move || (0..2).for_each(|_| peer.receive()));
        for value in 1..=2 {
            let buffer = owner.take(free);
            owner.send(buffer, value);
        }
        reading.join().unwrap();
    });
}

#[test]
fn a_lent_buffer_carries_the_answer_and_comes_home_when_recalled() {
    explore(|| {
        let ((mut owner, mut peer), free) = (End::pair(), &mut FreeList::new(3));
        let answering = loom::thread::spawn(move || {
            peer.receive();
            let warm = peer.buffers.take_warm().unwrap();
            peer.send(warm, 2);
            peer.receive();
            peer.buffers.answer_recall(&*peer.given_back);
            assert_eq!(peer.buffers.take_warm(), None);
        });
        let lent = owner.take(free);
        assert_eq!(lent.handover, Handover::Lent);
        owner.send(lent, 1);
        owner.receive();
        assert_eq!(owner.buffers.take_warm(), Some(lent));
        owner.send(lent, 3);
        until(|| {
            owner.buffers.reclaim(&*owner.given_back, free);
            free.can_lend().then_some(())
        });
        assert_eq!(owner.take(free), lent);
        owner.send(lent, 4);
        answering.join().unwrap();
    });
}
