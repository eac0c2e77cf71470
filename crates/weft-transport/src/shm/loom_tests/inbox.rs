//! The inbox, and the changes between it and a ring.

use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use loom::thread::spawn;

use super::{explore, ring, until};
use crate::shm::inbox::{Cell, Control, Group, Memory, Reader, Writer};
use crate::shm::lease::{Closed, Lease};
use crate::shm::word::Sleeper;

/// Its frames have one byte.
struct Model {
    group: [Group; 1],
    control: Control<AtomicU64>,
    cells: Vec<(AtomicU64, UnsafeCell<u8>)>,
}

impl Memory for Rc<Model> {
    type Word = AtomicU64;

    fn groups(&self) -> &[Group] {
        &self.group
    }

    fn control(&self) -> &Control<AtomicU64> {
        &self.control
    }

    fn header(&self, cell: Cell) -> &AtomicU64 {
        &self.cells[cell.index()].0
    }

    unsafe fn write(&self, cell: Cell, _: usize, fill: impl FnOnce(&mut [u8])) {
        let mut byte = [0];
        fill(&mut byte);
        // SAFETY: loom fails the test if another access races with this one.
        self.cells[cell.index()].1.with_mut(|place| unsafe { *place = byte[0] });
    }

    unsafe fn read(&self, cell: Cell, _: usize, take: impl FnOnce(&[u8])) {
        // SAFETY: loom fails the test if another access races with this one.
        take(&[self.cells[cell.index()].1.with(|place| unsafe { *place })]);
    }
}

fn inbox<const WRITERS: usize>(cells: u32) -> ([Writer<Rc<Model>>; WRITERS], Reader<Rc<Model>>) {
    let model = Rc::new(Model {
        group: [Group { cells, longest_frame: 1 }],
        control: Control::default(),
        cells: (0..cells).map(|_| Default::default()).collect(),
    });
    (std::array::from_fn(|sender| Writer::new(model.clone(), sender as u32)), Reader::new(model))
}

fn send(writer: &Writer<Rc<Model>>, byte: u8) {
    until(|| writer.push(byte.into(), 1, |cell| cell[0] = byte).then_some(()));
}

/// The next frame's sender and its byte.
fn receive(reader: &mut Reader<Rc<Model>>) -> (u32, u8) {
    let header = until(|| {
        reader.refill();
        reader.peek()
    });
    reader.pop(header.len, |frame| assert_eq!(frame, [header.label as u8]));
    reader.free();
    (header.sender, header.label as u8)
}

#[test]
fn racing_writers_get_cells_of_their_own_and_keep_their_order() {
    explore(|| {
        let ([first, second], mut reader) = inbox(3);
        let writing = spawn(move || (1..=2).for_each(|byte| send(&first, byte)));
        send(&second, 9);
        let mut frames = [(); 3].map(|()| receive(&mut reader));
        frames.sort_by_key(|&(sender, _)| sender);
        assert_eq!(frames, [(0, 1), (0, 2), (1, 9)]);
        writing.join().unwrap();
        assert!(reader.is_empty());
    });
}

#[test]
fn a_cell_is_claimed_again_only_after_it_is_read() {
    explore(|| {
        let ([writer], mut reader) = inbox(1);
        let writing = spawn(move || (1..=2).for_each(|byte| send(&writer, byte)));
        assert_eq!([(); 2].map(|()| receive(&mut reader)), [(0, 1), (0, 2)]);
        writing.join().unwrap();
    });
}

#[test]
fn frames_pass_a_writer_that_has_stopped_in_its_cell() {
    explore(|| {
        let ([stopped, running], mut reader) = inbox(2);
        let (resume, resumed) = loom::sync::mpsc::channel();
        let writing = spawn(move || {
            assert!(stopped.push(9, 1, |cell| cell[0] = resumed.recv().unwrap()));
        });
        for byte in 1..=2 {
            send(&running, byte);
            assert_eq!(receive(&mut reader), (1, byte));
        }
        resume.send(9).unwrap();
        assert_eq!(receive(&mut reader), (0, 9));
        writing.join().unwrap();
    });
}

#[test]
fn only_the_cell_of_a_dead_writer_is_seized() {
    for dies_in_its_cell in [true, false] {
        explore(move || {
            let ([dead, living], mut reader) = inbox(2);
            // This leaves its number in the header of a free cell.
            send(&dead, 1);
            receive(&mut reader);
            if dies_in_its_cell {
                dead.claim(1).unwrap();
            }
            let writing = spawn(move || (2..=3).for_each(|byte| send(&living, byte)));
            reader.seize(0);
            reader.free();
            writing.join().unwrap();
            assert_eq!([(); 2].map(|()| receive(&mut reader)), [(1, 2), (1, 3)]);
        });
    }
}

#[test]
fn a_reader_that_sleeps_is_woken() {
    for is_frame in [true, false] {
        explore(move || {
            let ([writer], reader) = inbox(1);
            let writing = spawn(move || {
                if is_frame {
                    send(&writer, 1)
                } else {
                    writer.point_to_ring()
                }
                writer.needs_waking()
            });
            let sleeps = reader.prepare_sleep();
            assert!(writing.join().unwrap() || !sleeps);
        });
    }
}

#[test]
fn a_writer_that_sleeps_is_woken_when_there_is_room() {
    explore(|| {
        let ([_, writer], mut reader) = inbox(1);
        send(&writer, 1);
        let writing = spawn(move || writer.await_room(1));
        let mut woken = None;
        receive(&mut reader);
        reader.take_waiters(|bit| woken = Some(bit));
        assert!(!writing.join().unwrap() || woken == Some(1));
    });
}

#[test]
fn a_parked_ring_shows_its_frame_once_the_inbox_points_to_it() {
    explore(|| {
        let (([inbox], mut reader), (mut ring, parked)) = (inbox(1), ring(0));
        let flag = Rc::new(Sleeper::<AtomicU64>::default());
        flag.set(true);
        let request = flag.clone();
        let writing = spawn(move || {
            assert!(ring.push(0, 0, |_| ()) && request.needs_waking());
            inbox.point_to_ring();
        });
        until(|| {
            reader.refill();
            reader.take_pointer_to_ring().then_some(())
        });
        assert!(parked.has_frame() && !flag.is_set());
        writing.join().unwrap();
    });
}

#[test]
fn a_ring_that_its_writer_has_left_shows_its_last_frame() {
    for is_told_by_inbox in [true, false] {
        explore(move || {
            let (([inbox], mut reader), (mut ring, left)) = (inbox(1), ring(0));
            let lease = Rc::new(Lease::<AtomicU64>::default());
            let writers_lease = lease.clone();
            let writing = spawn(move || {
                assert!(ring.push(0, 0, |_| ()));
                writers_lease.close(Closed::Used);
                send(&inbox, 1);
            });
            if is_told_by_inbox {
                receive(&mut reader);
            } else {
                until(|| lease.is_closed(Closed::Used).then_some(()));
            }
            assert!(left.has_frame());
            writing.join().unwrap();
        });
    }
}
