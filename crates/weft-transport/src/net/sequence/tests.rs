use proptest::prelude::*;

use super::*;
use crate::net::record::{Class, take_record};

/// One end, and the bytes that it has put on the wire.
#[derive(Default)]
struct End {
    frames: Sequencer,
    pool: Pool,
    wire: Vec<u8>,
    sent: Vec<Vec<u8>>,
    delivered: Vec<Vec<u8>>,
}

impl End {
    fn starting_at(sequence: u32) -> Self {
        let frames = Sequencer {
            next: sequence,
            acknowledged: sequence,
            expected: sequence,
            ..Default::default()
        };
        Self { frames, ..Default::default() }
    }

    fn push(&mut self, len: usize) -> bool {
        self.try_push(len).is_some()
    }

    fn try_push(&mut self, len: usize) -> Option<Batch> {
        let mut body = vec![self.sent.len() as u8; len];
        body.iter_mut().step_by(97).zip(0..).for_each(|(byte, index)| *byte ^= index);
        let batch = self.frames.push(&mut self.pool, 0, len, |room| room.copy_from_slice(&body))?;
        self.sent.push(body);
        Some(batch)
    }

    /// As on a link, where a frame with none before it leaves in a batch of its own.
    fn push_and_transmit(&mut self, len: usize) {
        let is_first = self.frames.unsent_bytes() == 0;
        if let Some(batch) = self.try_push(len).filter(|_| is_first) {
            // SAFETY: the sequencer holds the batch's buffer.
            self.wire.extend_from_slice(unsafe { slice::from_raw_parts(batch.start, batch.len) });
            self.frames.advance_past_last();
        }
    }

    /// Puts up to `limit` bytes on the wire, stopping anywhere, as a socket may.
    fn transmit(&mut self, limit: usize) {
        let before = self.wire.len();
        for batch in self.frames.unsent() {
            let len = batch.len.min(limit - (self.wire.len() - before));
            // SAFETY: the sequencer holds the batch's buffer.
            self.wire.extend_from_slice(unsafe { slice::from_raw_parts(batch.start, len) });
        }
        self.frames.advance(self.wire.len() - before);
        self.frames.release(&mut self.pool);
        if self.frames.unsent_bytes() == 0 && self.frames.ack_is_due() {
            self.wire.extend(Header::ack(self.frames.take_ack(), false).as_bytes());
        }
    }

    fn receive(&mut self, wire: &mut Vec<u8>, limit: usize) {
        let mut bytes = &wire[..];
        for (header, body) in std::iter::from_fn(|| take_record(&mut bytes)).take(limit) {
            self.frames.handle_ack(&mut self.pool, header.ack.get()).unwrap();
            if header.class() == Ok(Class::Frame)
                && self.frames.handle_frame(header.sequence.get(), body.len()).unwrap()
            {
                self.delivered.push(body.to_vec());
            }
        }
        *wire = bytes.to_vec();
    }
}

#[derive(Clone, Debug)]
enum Action {
    Push(usize),
    PushAndTransmit(usize),
    Transmit(usize),
    Receive(usize),
    Tick,
    ChangePath,
}

fn action() -> impl Strategy<Value = Action> {
    let len = || prop_oneof![0..64usize, 0..=FRAME_BYTES, Just(FRAME_BYTES)];
    prop_oneof![
        3 => len().prop_map(Action::Push),
        3 => len().prop_map(Action::PushAndTransmit),
        4 => prop_oneof![0..100usize, 0..30_000usize].prop_map(Action::Transmit),
        4 => (1..6usize).prop_map(Action::Receive),
        1 => Just(Action::Tick),
        1 => Just(Action::ChangePath),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn frames_arrive_once_and_in_order_however_often_the_path_changes(
        first in prop_oneof![Just(0), Just(u32::MAX - 9)],
        actions in prop::collection::vec((any::<bool>(), action()), 0..200),
    ) {
        let (mut a, mut b) = (End::starting_at(first), End::starting_at(first));
        for (at_a, action) in actions {
            let (here, there) = if at_a { (&mut a, &mut b) } else { (&mut b, &mut a) };
            match action {
                Action::Push(len) => _ = here.push(len),
                Action::PushAndTransmit(len) => here.push_and_transmit(len),
                Action::Transmit(limit) => here.transmit(limit),
                Action::Receive(limit) => here.receive(&mut there.wire, limit),
                Action::Tick => here.frames.force_ack(),
                Action::ChangePath => for end in [here, there] {
                    end.wire.clear();
                    end.frames.rewind(&mut end.pool);
                },
            }
        }
        for _ in 0..2 {
            for end in [&mut a, &mut b] {
                end.frames.force_ack();
                end.transmit(usize::MAX);
            }
            a.receive(&mut b.wire, usize::MAX);
            b.receive(&mut a.wire, usize::MAX);
        }
        prop_assert!(a.delivered == b.sent && b.delivered == a.sent);
        a.frames.release(&mut a.pool);
        b.frames.release(&mut b.pool);
        prop_assert!(a.frames.is_drained() && a.frames.unacked.is_empty());
        prop_assert!(b.frames.is_drained() && b.frames.unacked.is_empty());
    }
}

#[test]
fn a_full_window_refuses_frames_and_makes_the_receiver_acknowledge() {
    // The size that leaves the most of each buffer empty.
    let len = BATCH_BYTES / 2 - HEADER_BYTES + 1;
    let (mut sender, mut receiver) = (End::default(), End::default());
    assert!((0..WINDOW_BUFFERS).all(|_| sender.push(len)));
    assert!(!sender.push(len));
    sender.transmit(usize::MAX);
    receiver.receive(&mut sender.wire, usize::MAX);
    receiver.transmit(usize::MAX);
    sender.receive(&mut receiver.wire, usize::MAX);
    assert!(sender.frames.is_drained() && sender.push(len));
}

#[test]
fn numbers_from_the_future_are_refused() {
    let mut end = End::default();
    assert!(end.frames.handle_ack(&mut end.pool, 1).is_err());
    assert!(end.frames.handle_frame(1, 0).is_err());
}
