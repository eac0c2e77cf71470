//! The work that the ranks do, and the checks of its data and order.

use std::collections::{BTreeMap, VecDeque};

use weft_core::engine::SendMode;

use super::buffers::Buffers;
use super::window::Window;
use super::window::program::{Call, Program};
use crate::cluster::Cluster;
use crate::messages::{self, Operation, content};

/// The messages from one rank to another. Receives match any tag, so only the order pairs them up.
#[derive(Default)]
struct Flow {
    /// By serial number and length: what is yet to be sent, and yet to be asked for.
    unsent: VecDeque<(usize, usize, SendMode)>,
    unasked: VecDeque<(usize, usize)>,
    sends: Vec<Operation>,
    receives: Vec<(usize, Operation)>,
    /// Those of the sender, and of the receiver.
    buffers: [Buffers; 2],
}

/// It holds memory that the engines use, so it must be dropped after them.
#[derive(Default)]
pub struct Traffic {
    flows: BTreeMap<(usize, usize), Flow>,
    serial: usize,
    /// Made for the first one-sided call.
    pub(super) window: Option<Window>,
}

impl Traffic {
    pub fn message(&mut self, pair: (usize, usize), len: usize, mode: SendMode) {
        self.serial += 1;
        let flow = self.flows.entry(pair).or_default();
        flow.unsent.push_back((self.serial, len, mode));
        flow.unasked.push_back((self.serial, len));
    }

    /// # Safety
    /// The traffic is dropped only after the engines of its cluster, which has `size` ranks.
    pub(super) unsafe fn one_sided(&mut self, size: usize, program: Program) {
        // SAFETY: the window is dropped with the traffic.
        let window = self.window.get_or_insert_with(|| unsafe { Window::new(size) });
        for (rank, call) in program {
            if let Call::Issue(target, _) = call
                && target != rank
            {
                self.flows.entry((rank, target)).or_default();
            }
            window.push(rank, call);
        }
    }

    /// Each sender with its receivers, and each origin with its targets.
    pub fn pairs(&self) -> Vec<(usize, usize)> {
        self.flows.keys().copied().collect()
    }

    pub fn is_done(&self) -> bool {
        let is_idle = |Flow { unsent, unasked, sends, receives, .. }: &Flow| {
            unsent.len() + unasked.len() + sends.len() + receives.len() == 0
        };
        self.flows.values().all(is_idle) && self.window.as_ref().is_none_or(Window::is_done)
    }

    /// Starts some of what waits, and checks what has ended. True if it started anything.
    pub fn advance(&mut self, cluster: &mut Cluster) -> bool {
        let mut has_started = self.window.as_mut().is_some_and(|window| window.advance(cluster));
        for (&pair, flow) in &mut self.flows {
            has_started |= flow.advance(cluster, pair);
        }
        has_started
    }
}

impl Flow {
    fn advance(&mut self, cluster: &mut Cluster, pair: (usize, usize)) -> bool {
        let waiting = self.unsent.len() + self.unasked.len();
        let counts = if waiting == 0 {
            [0; 2]
        } else {
            let dice = &mut cluster.world().site.dice;
            [1 + dice.roll(6), 1 + dice.roll(6)]
        };
        let mut ended = Vec::new();
        let [outgoing, incoming] = &mut self.buffers;
        let seat = &cluster.seats[0].clone();
        if let Some(engine) = cluster.running(pair.0) {
            for (serial, len, mode) in self.unsent.drain(..counts[0].min(self.unsent.len())) {
                let bytes = outgoing.filled(serial, len, seat);
                self.sends.push(messages::send(engine, pair, serial as i32, bytes, mode));
            }
            let has_ended =
                |send: &mut Operation| engine.test(send.request).map(Result::unwrap).is_some();
            ended.extend(self.sends.extract_if(.., has_ended));
        }
        if let Some(engine) = cluster.running(pair.1) {
            for (serial, len) in self.unasked.drain(..counts[1].min(self.unasked.len())) {
                let bytes = incoming.empty(len, seat);
                self.receives.push((serial, messages::receive(engine, pair, None, bytes)));
            }
            let received =
                self.receives.extract_if(.., |(serial, Operation { request, bytes, .. })| {
                    let Some(status) = engine.test(*request) else { return false };
                    let got = status.map(|status| (status.tag as usize, status.bytes));
                    assert_eq!(got, Ok((*serial, bytes.len())), "order: a message of {pair:?}");
                    assert!(bytes == content(*serial, bytes.len()), "data: message {serial}");
                    true
                });
            ended.extend(received.map(|(_, receive)| receive));
        }
        for Operation { rank, bytes, .. } in ended {
            self.buffers[usize::from(rank == pair.1)].put_back(bytes, cluster, rank);
        }
        self.unsent.len() + self.unasked.len() < waiting
    }
}
