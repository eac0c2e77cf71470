//! Several engines in one thread, over a wire that delays, refuses and fails at random.

mod credit;

use std::cell::RefCell;
use std::rc::Rc;

use weft_core::engine::{CreditLimits, Diagnostic, Engine, SendMode, Status};
use weft_core::{ErrorClass, Peer, Result};
use weft_sim::Dice;
use weft_sim::messages::{self, Operation, content};
use weft_sim::wire::{COOPERATIVE, EAGER, FRAME, Network, Wire};
use weft_transport::Sink;

const RANKS: usize = 3;
const ALLOWANCE: usize = 3000;
/// Turns after which something that has not completed never will.
const PATIENCE: usize = 100_000;

struct Job {
    engines: Vec<Engine<Wire>>,
    network: Rc<RefCell<Network>>,
    credit: CreditLimits,
}

impl Job {
    fn new(seed: u64) -> Self {
        Self::with_credit(seed, RANKS, ALLOWANCE.into())
    }

    /// Two seeds in three make the ranks part of a large job, where they borrow from a small pool.
    fn of_any_size(seed: u64) -> Self {
        match seed % 3 {
            0 => Self::new(seed),
            1 => Self::with_credit(seed, RANKS, CreditLimits::of_job(4 * ALLOWANCE, 1000)),
            _ => Self::with_credit(seed, RANKS, CreditLimits::of_job(20 * ALLOWANCE, 12)),
        }
    }

    fn with_credit(seed: u64, ranks: usize, credit: CreditLimits) -> Self {
        let network = Network::new(seed, ranks);
        let engine =
            |rank| Engine::new(Wire { rank, network: network.clone() }, Peer(rank as u32), credit);
        Self { engines: (0..ranks).map(engine).collect(), network, credit }
    }

    fn turn(&mut self) {
        let ranks = self.engines.len();
        let engine = &mut self.engines[self.network.borrow_mut().dice.roll(ranks)];
        engine.progress();
        assert!(engine.diagnostics().is_empty());
        assert!(engine.counters().unexpected_bytes <= ranks * self.credit.first + self.credit.pool);
    }

    fn send(&mut self, pair: (usize, usize), tag: i32, bytes: &[u8], mode: SendMode) -> Operation {
        messages::send(&mut self.engines[pair.0], pair, tag, bytes.to_vec(), mode)
    }

    fn receive(&mut self, pair: (usize, usize), tag: Option<i32>, room: usize) -> Operation {
        messages::receive(&mut self.engines[pair.1], pair, tag, vec![0; room])
    }

    fn finish(&mut self, operation: &Operation) -> Result<Status> {
        let outcome = (0..PATIENCE).find_map(|_| {
            self.turn();
            self.engines[operation.rank].test(operation.request)
        });
        outcome.expect("the operation hangs")
    }

    /// Nothing is held, registered or pending, and no credit has been lost or made.
    fn check_at_rest(&mut self) {
        (0..500).for_each(|_| self.turn());
        assert!(self.network.borrow().registered.is_empty());
        messages::check_at_rest(&self.engines.iter().collect::<Vec<_>>(), self.credit.first);
        for engine in &self.engines {
            let lent = (0..self.engines.len() as u32).map(|it| engine.account_with(Peer(it)).lent);
            assert_eq!(engine.counters().free_credit + lent.sum::<usize>(), self.credit.pool);
        }
    }
}

fn length(dice: &mut Dice) -> usize {
    let edge = [1, FRAME - 64, FRAME - 16, EAGER, ALLOWANCE, 5000][dice.roll(6)];
    edge + dice.roll(3) - 1
}

fn mode(dice: &mut Dice) -> SendMode {
    if dice.roll(4) == 0 { SendMode::Synchronous } else { SendMode::Nonblocking }
}

#[test]
fn messages_arrive_whole_and_in_order_whatever_the_wire_does() {
    let mut pieces_read = 0;
    for seed in 0..300 {
        let (mut job, dice) = (Job::of_any_size(seed), &mut Dice(!seed));
        let messages: Vec<_> =
            (0..80).map(|_| ((dice.roll(RANKS), dice.roll(RANKS)), length(dice))).collect();
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        while sends.len() + receives.len() < 2 * messages.len() {
            match (dice.roll(3), messages.get(sends.len()), messages.get(receives.len())) {
                (0, Some(&(pair, len)), _) => {
                    sends.push(job.send(
                        pair,
                        sends.len() as i32,
                        content(sends.len(), len),
                        mode(dice),
                    ));
                }
                (1, _, Some(&(pair, len))) => {
                    let room = if dice.roll(8) == 0 { len / 2 } else { len + dice.roll(2) };
                    receives.push(job.receive(pair, None, room));
                }
                _ => job.turn(),
            }
        }
        for (serial, (receive, &((from, _), len))) in receives.iter().zip(&messages).enumerate() {
            let kept = len.min(receive.bytes.len());
            let status =
                Status { source: from as i32, tag: serial as i32, bytes: len, cancelled: false };
            let expected = if kept < len { Err(ErrorClass::Truncate) } else { Ok(status) };
            assert_eq!(job.finish(receive).map_err(|error| error.class()), expected, "seed {seed}");
            assert_eq!(&receive.bytes[..kept], content(serial, kept), "seed {seed}");
        }
        sends.iter().for_each(|send| assert_eq!(job.finish(send), Ok(Status::EMPTY)));
        job.check_at_rest();
        pieces_read += job.network.borrow().pieces_read;
    }
    assert!(pieces_read > 50, "only {pieces_read} pieces were read");
}

#[test]
fn a_posted_receive_is_satisfied_behind_a_flood() {
    (1..=3).map(Job::of_any_size).for_each(receive_behind_a_flood);
}

fn receive_behind_a_flood(mut job: Job) {
    let sends: Vec<_> = (0..200)
        .map(|tag| job.send((0, 1), tag, content(tag as usize, 900), SendMode::Nonblocking))
        .collect();
    for tag in (0..200).rev() {
        let receive = job.receive((0, 1), Some(tag), 900);
        job.finish(&receive).unwrap();
        assert_eq!(receive.bytes, content(tag as usize, 900));
    }
    sends.iter().for_each(|send| assert!(job.finish(send).is_ok()));
    job.check_at_rest();
}

#[test]
fn a_cooperative_message_arrives_whole_whenever_its_sender_leaves_and_returns() {
    const LEN: usize = 400_000;
    let mut shares = [0; 3];
    for seed in 0..60 {
        let (mut job, dice) = (Job::new(seed), &mut Dice(!seed));
        job.network.borrow_mut().rma = COOPERATIVE;
        // The second message gets the first one's requests, and meets its late frames.
        for serial in 0..2 {
            job.network.borrow_mut().bytes_read = 0;
            let send = job.send((0, 1), 0, content(serial, LEN), SendMode::Nonblocking);
            let receive = job.receive((0, 1), None, LEN);
            let sender_turns = [1, 4, 100][seed as usize % 3];
            let status = (0..PATIENCE).find_map(|_| {
                (0..dice.roll(sender_turns + 1)).for_each(|_| job.engines[0].progress());
                job.engines[1].progress();
                job.engines[1].test(receive.request)
            });
            assert_eq!(status.unwrap().unwrap().bytes, LEN, "seed {seed}");
            assert!(receive.bytes == content(serial, LEN), "seed {seed}");
            job.finish(&send).unwrap();
            let read = job.network.borrow().bytes_read;
            shares[usize::from(read > 0) + usize::from(read > LEN / 2)] += 1;
        }
        job.check_at_rest();
    }
    assert!(shares.iter().all(|&count| count > 0), "none, some or most was read: {shares:?}");
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    let sends = [(0, 0), (0, 8), (1, 0), (1, 8), (1, 900), (1, 5000)];
    for (seed, (to, len)) in (0..3).flat_map(|seed| sends.map(|send| (seed, send))) {
        let mut job = Job::of_any_size(seed);
        let send = job.send((0, to), 0, content(0, len), SendMode::Synchronous);
        (0..200).for_each(|_| job.turn());
        assert_eq!(job.engines[0].test(send.request), None);
        let receive = job.receive((0, to), None, len);
        assert!(job.finish(&send).is_ok() && job.finish(&receive).is_ok());
    }
}

#[test]
fn a_message_is_cancelled_or_received_and_never_both() {
    let mut outcomes = [0; 2];
    for seed in 0..900 {
        let (mut job, dice) = (Job::of_any_size(seed), &mut Dice(!seed));
        let (pair, len) = ((0, dice.roll(2)), length(dice));
        let send = job.send(pair, 1, content(1, len), mode(dice));
        (0..dice.roll(20)).for_each(|_| job.turn());
        job.engines[0].cancel(send.request);
        (0..dice.roll(20)).for_each(|_| job.turn());
        let receive = job.receive(pair, None, len);
        let was_cancelled = job.finish(&send).unwrap().cancelled;
        (0..200).for_each(|_| job.turn());
        job.engines[pair.1].cancel(receive.request);
        assert_eq!(job.finish(&receive).unwrap().cancelled, was_cancelled, "seed {seed}");
        assert_eq!(
            receive.bytes,
            if was_cancelled { vec![0; len] } else { content(1, len).to_vec() }
        );
        outcomes[usize::from(was_cancelled)] += 1;
        job.check_at_rest();
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}

#[test]
fn a_frame_that_breaks_the_protocol_is_a_fault() {
    for kind in 0..=u8::MAX {
        let mut engine = Job::new(3).engines.remove(0);
        engine.transport_and_sink().1.frame(Peer(1), kind, &[0xff; 3]);
        assert!(matches!(engine.diagnostics()[..], [Diagnostic::Fault(_)]), "kind {kind}");
    }
}
