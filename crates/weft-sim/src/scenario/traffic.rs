//! The work that the ranks do, and the checks of its data and order.

use std::collections::{BTreeMap, VecDeque};

use weft_core::Peer;
use weft_core::engine::{Request, SendMode};
use weft_transport::{Access, Memory, RemoteKey, Transport};

use crate::cluster::Cluster;
use crate::messages::{self, Operation, content};

const WINDOW_BYTES: usize = 36_000;

/// What one rank does to another. Receives match any tag, so only the order pairs them up.
#[derive(Default)]
struct Flow {
    /// By serial number and length: what is yet to be sent, and yet to be asked for.
    unsent: VecDeque<(usize, usize, SendMode)>,
    unasked: VecDeque<(usize, usize)>,
    sends: Vec<Operation>,
    receives: Vec<(usize, Operation)>,
    window: Window,
    /// Those of the sender or origin, and of the receiver.
    buffers: [Buffers; 2],
}

/// A rank's idle buffers. None is freed, so which addresses recur depends only on the seed.
#[derive(Default)]
struct Buffers(Vec<Vec<u8>>);

impl Buffers {
    fn empty(&mut self, len: usize) -> Vec<u8> {
        let idle = self.0.iter().rposition(|buffer| buffer.len() == len);
        idle.map_or_else(|| vec![0; len], |position| self.0.remove(position))
    }

    fn filled(&mut self, serial: usize, len: usize) -> Vec<u8> {
        let mut buffer = self.empty(len);
        buffer.copy_from_slice(content(serial, len));
        buffer
    }

    /// The buffer is the program's again, so a late read of it gets wrong data. Some get new pages.
    fn put_back(&mut self, mut buffer: Vec<u8>, cluster: &Cluster, rank: usize) {
        buffer.fill(0xdd);
        let mut world = cluster.world();
        if world.site.dice.one_in(2) {
            world.rdma.discard(rank, &buffer);
        }
        self.0.push(buffer);
    }
}

/// Memory of the target's that only the origin uses. As in `weft-core`, an access that cannot go
/// straight to it, or fails on the way, goes as a message.
#[derive(Default)]
struct Window {
    memory: Vec<u8>,
    rkey: Option<RemoteKey>,
    /// The serial number of its content, once the put under way has ended.
    serial: usize,
    /// True for a put.
    waiting: VecDeque<bool>,
    stage: Stage,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Putting(Request, Vec<u8>),
    Getting(Request, Vec<u8>),
    /// The put is in the message of this serial number.
    Sending(usize),
}

#[derive(Default)]
pub struct Traffic {
    flows: BTreeMap<(usize, usize), Flow>,
    serial: usize,
}

impl Traffic {
    pub fn message(&mut self, pair: (usize, usize), len: usize, mode: SendMode) {
        self.serial += 1;
        self.flows.entry(pair).or_default().queue(self.serial, len, mode);
    }

    pub fn access(&mut self, pair: (usize, usize), is_put: bool) {
        let window = &mut self.flows.entry(pair).or_default().window;
        if window.memory.is_empty() {
            window.memory = content(window.serial, WINDOW_BYTES).to_vec();
        }
        window.waiting.push_back(is_put);
    }

    pub fn pairs(&self) -> Vec<(usize, usize)> {
        self.flows.keys().copied().collect()
    }

    pub fn is_done(&self) -> bool {
        self.flows.values().all(|flow| {
            let Flow { unsent, unasked, sends, receives, window, .. } = flow;
            unsent.len() + unasked.len() + sends.len() + receives.len() + window.waiting.len() == 0
                && matches!(window.stage, Stage::Idle)
        })
    }

    /// Starts some of what waits, and checks what has ended. True if it started anything.
    pub fn advance(&mut self, cluster: &mut Cluster) -> bool {
        let mut has_started = false;
        for (&pair, flow) in &mut self.flows {
            has_started |= flow.advance_window(cluster, pair, &mut self.serial);
            has_started |= flow.advance_messages(cluster, pair);
        }
        has_started
    }

    /// Checks the windows one last time, and deregisters them.
    pub fn finish(&mut self, cluster: &mut Cluster) {
        for (&(origin, target), Flow { window, .. }) in &mut self.flows {
            window.check();
            if let Some(rkey) = window.rkey.take() {
                cluster.rank(target).engine.transport().deregister(Peer(origin as u32), &rkey);
            }
        }
    }
}

impl Flow {
    fn queue(&mut self, serial: usize, len: usize, mode: SendMode) {
        self.unsent.push_back((serial, len, mode));
        self.unasked.push_back((serial, len));
    }

    fn advance_messages(&mut self, cluster: &mut Cluster, pair: (usize, usize)) -> bool {
        let waiting = self.unsent.len() + self.unasked.len();
        let counts = if waiting == 0 {
            [0; 2]
        } else {
            let dice = &mut cluster.world().site.dice;
            [1 + dice.roll(6), 1 + dice.roll(6)]
        };
        let mut ended = Vec::new();
        let [outgoing, incoming] = &mut self.buffers;
        if let Some(engine) = cluster.running(pair.0) {
            for (serial, len, mode) in self.unsent.drain(..counts[0].min(self.unsent.len())) {
                let bytes = outgoing.filled(serial, len);
                self.sends.push(messages::send(engine, pair, serial as i32, bytes, mode));
            }
            let has_ended =
                |send: &mut Operation| engine.test(send.request).map(Result::unwrap).is_some();
            ended.extend(self.sends.extract_if(.., has_ended));
        }
        if let Some(engine) = cluster.running(pair.1) {
            for (serial, len) in self.unasked.drain(..counts[1].min(self.unasked.len())) {
                self.receives
                    .push((serial, messages::receive(engine, pair, None, incoming.empty(len))));
            }
            let received =
                self.receives.extract_if(.., |(serial, Operation { request, bytes, .. })| {
                    let Some(status) = engine.test(*request) else { return false };
                    let got = status.map(|status| (status.tag as usize, status.bytes));
                    assert_eq!(got, Ok((*serial, bytes.len())), "order: a message of {pair:?}");
                    assert!(bytes == content(*serial, bytes.len()), "data: message {serial}");
                    if matches!(self.window.stage, Stage::Sending(put) if put == *serial) {
                        self.window.memory.copy_from_slice(bytes);
                        self.window.stage = Stage::Idle;
                    }
                    true
                });
            ended.extend(received.map(|(_, receive)| receive));
        }
        for Operation { rank, bytes, .. } in ended {
            self.buffers[usize::from(rank == pair.1)].put_back(bytes, cluster, rank);
        }
        self.unsent.len() + self.unasked.len() < waiting
    }

    fn advance_window(
        &mut self,
        cluster: &mut Cluster,
        (origin, target): (usize, usize),
        serial: &mut usize,
    ) -> bool {
        let window = &mut self.window;
        let is_idle = matches!(window.stage, Stage::Idle) && window.waiting.is_empty();
        let Some(engine) = cluster.running(origin).filter(|_| !is_idle) else { return false };
        let (is_put, has_failed) = match &window.stage {
            Stage::Sending(_) => return false,
            Stage::Putting(request, bytes) | Stage::Getting(request, bytes) => {
                let Some(ended) = engine.test(*request) else { return false };
                let is_right = *bytes == content(window.serial, WINDOW_BYTES);
                assert!(ended.is_err() || is_right, "data: a get from rank {target}");
                let is_put = matches!(window.stage, Stage::Putting(..));
                if let Stage::Putting(_, bytes) | Stage::Getting(_, bytes) =
                    std::mem::take(&mut window.stage)
                {
                    self.buffers[0].put_back(bytes, cluster, origin);
                }
                (is_put, ended.is_err())
            }
            Stage::Idle => {
                window.check();
                let is_put = window.waiting.pop_front().expect("it is not idle");
                let mut bytes = if is_put {
                    *serial += 1;
                    window.serial = *serial;
                    self.buffers[0].filled(*serial, WINDOW_BYTES)
                } else {
                    self.buffers[0].empty(WINDOW_BYTES)
                };
                let (peer, local) =
                    (Peer(target as u32), Memory::host(bytes.as_mut_ptr(), WINDOW_BYTES));
                // SAFETY: the stage keeps the bytes until the request has ended.
                let started = window.rkey.and_then(|rkey| unsafe {
                    if is_put {
                        engine.write(peer, &rkey, 0, local)
                    } else {
                        engine.read(peer, &rkey, 0, local)
                    }
                });
                window.stage = match started {
                    Some(request) if is_put => Stage::Putting(request, bytes),
                    Some(request) => Stage::Getting(request, bytes),
                    None => {
                        self.buffers[0].put_back(bytes, cluster, origin);
                        Stage::Idle
                    }
                };
                (is_put, started.is_none())
            }
        };
        if has_failed {
            if let Some(engine) = cluster.running(target) {
                window.register(engine.transport(), Peer(origin as u32));
            }
            if is_put {
                window.stage = Stage::Sending(window.serial);
                self.queue(self.window.serial, WINDOW_BYTES, SendMode::Nonblocking);
            }
        }
        true
    }
}

impl Window {
    /// Nothing is under way, so a write that lands now was late.
    fn check(&self) {
        let is_right = self.memory == content(self.serial, self.memory.len());
        assert!(is_right, "data: a window does not hold its last put, {}", self.serial);
    }

    fn register(&mut self, transport: &mut impl Transport, origin: Peer) {
        let memory = Memory::from_mut_slice(&mut self.memory);
        // SAFETY: the memory is never moved, and outlives the exposure or the engine.
        let new = unsafe { transport.register(origin, memory, Access::ReadWrite) };
        if let Some(old) = std::mem::replace(&mut self.rkey, new) {
            transport.deregister(origin, &old);
        }
    }
}
