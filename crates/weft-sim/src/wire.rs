//! A transport in memory whose every choice comes from a seed.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::task::Poll;

use weft_transport::{
    Access, Advice, Capabilities, Frame, Memory, Peer, Pieces, Post, ProcessName, RemoteKey, Rma,
    Sink, Token, Transport,
};

use crate::Dice;

pub const FRAME: usize = 256;
pub const EAGER: usize = 1000;
pub const COOPERATIVE: Rma = Rma::Cma { is_pipeline_faster: true };
const FRAMES_IN_FLIGHT: usize = 6;

/// When frames arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// After a few polls.
    Random,
    /// Likewise, but one pair in five is 30 times slower.
    Uneven,
    /// In the step after they were sent. None is refused.
    Lockstep,
}

/// Ranks from `second` on are another job's. A process numbers those of its own job first.
#[derive(Clone, Copy, Debug)]
pub struct Jobs {
    pub ranks: usize,
    pub second: usize,
}

impl Jobs {
    pub fn of(self, rank: usize) -> std::ops::Range<usize> {
        if rank < self.second { 0..self.second } else { self.second..self.ranks }
    }

    /// The number that `rank` has for `other`.
    pub fn peer(self, rank: usize, other: usize) -> Peer {
        Peer(((other + self.ranks - self.of(rank).start) % self.ranks) as u32)
    }

    pub fn rank(self, rank: usize, peer: Peer) -> usize {
        (peer.index() + self.of(rank).start) % self.ranks
    }
}

struct Sent {
    kind: u8,
    bytes: Vec<u8>,
    step: usize,
}

struct Read {
    from: Peer,
    rkey: RemoteKey,
    offset: usize,
    into: Memory,
    token: Token,
}

#[derive(Default)]
struct Port {
    /// By sender. No queue is empty.
    frames: BTreeMap<usize, VecDeque<Sent>>,
    reads: Vec<Read>,
    /// In order.
    given_up: Vec<usize>,
    frames_sent: usize,
    is_closed: bool,
}

pub struct Network {
    pub dice: Dice,
    pub jobs: Jobs,
    pub pace: Pace,
    pub step: usize,
    /// Counts each frame when it is sent, and again when it arrives.
    pub moment: usize,
    ports: Vec<Port>,
    seed: u64,
    /// With its owner, by the first word of the key.
    pub registered: HashMap<u32, (usize, Memory)>,
    keys: u32,
    /// The reads that have succeeded under the key to a piece.
    pub pieces_read: usize,
    pub rma: Rma,
    /// The reads that have succeeded.
    pub bytes_read: usize,
}

impl Network {
    pub fn new(seed: u64, ranks: usize) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self {
            dice: Dice(seed),
            jobs: Jobs { ranks, second: ranks },
            pace: Pace::Random,
            step: 0,
            moment: 0,
            ports: (0..ranks).map(|_| Port::default()).collect(),
            seed,
            registered: HashMap::new(),
            keys: 0,
            pieces_read: 0,
            rma: [Rma::Rdma, COOPERATIVE][seed as usize % 2],
            bytes_read: 0,
        }))
    }

    pub fn has_input(&self, rank: usize) -> bool {
        !self.ports[rank].frames.is_empty() || !self.ports[rank].reads.is_empty()
    }

    pub fn frames_sent(&self, rank: usize) -> usize {
        self.ports[rank].frames_sent
    }

    /// Frames for `rank` are taken, and dropped.
    pub fn close(&mut self, rank: usize) {
        self.ports[rank].is_closed = true;
    }

    /// Of the frames that `rank` has in flight to each other, only the first few arrive.
    pub fn lose_frames_from(&mut self, rank: usize) {
        for Port { frames, .. } in &mut self.ports {
            let Some(queue) = frames.get_mut(&rank) else { continue };
            queue.truncate(self.dice.roll(queue.len() + 1));
            if queue.is_empty() {
                frames.remove(&rank);
            }
        }
    }
}

pub struct Wire {
    pub rank: usize,
    pub network: Rc<RefCell<Network>>,
}

impl Transport for Wire {
    fn capabilities(&mut self, _: Peer) -> Capabilities {
        Capabilities::new(FRAME, EAGER, self.network.borrow().rma)
    }

    fn name_of(&self, peer: Peer) -> ProcessName {
        ProcessName { job: 0, rank: self.network.borrow().jobs.rank(self.rank, peer) as u64 }
    }

    fn try_send(&mut self, peer: Peer, kind: u8, frame: impl Frame) -> Post {
        let Network { dice, jobs, pace, step, moment, ports, .. } = &mut *self.network.borrow_mut();
        let to = jobs.rank(self.rank, peer);
        assert!(frame.size() <= FRAME && to != self.rank);
        assert!(ports[self.rank].given_up.binary_search(&to).is_err(), "a frame goes to the dead");
        if ports[to].is_closed {
            return Post::Done;
        }
        let in_flight = ports[to].frames.get(&self.rank).map_or(0, VecDeque::len);
        if *pace != Pace::Lockstep && (in_flight == FRAMES_IN_FLIGHT || dice.one_in(4)) {
            return Post::Again;
        }
        let mut bytes = vec![0xee; frame.size()];
        frame.write(&mut bytes);
        ports[to].frames.entry(self.rank).or_default().push_back(Sent { kind, bytes, step: *step });
        ports[self.rank].frames_sent += 1;
        *moment += 1;
        Post::Done
    }

    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let network = &mut *self.network.borrow_mut();
        let (Port { frames, reads, .. }, dice) = (&mut network.ports[self.rank], &mut network.dice);
        frames.retain(|&from, queue| {
            let is_slow = || Dice(network.seed ^ (from << 20 | self.rank) as u64).one_in(5);
            let count = match network.pace {
                Pace::Lockstep => queue.partition_point(|frame| frame.step < network.step),
                Pace::Uneven if is_slow() && !dice.one_in(30) => 0,
                _ => dice.roll(queue.len() + 1),
            };
            network.moment += count;
            for Sent { kind, bytes, .. } in queue.drain(..count) {
                sink.frame(network.jobs.peer(self.rank, from), kind, &bytes);
            }
            !queue.is_empty()
        });
        if !reads.is_empty() {
            let Read { rkey, offset, into, token, .. } = reads.swap_remove(dice.roll(reads.len()));
            let succeeded = dice.roll(4) > 0;
            let moved = if succeeded { into.len() } else { into.len() / 2 };
            network.bytes_read += if succeeded { moved } else { 0 };
            network.pieces_read += usize::from(succeeded && rkey.key[1] == Access::ReadOnce as u32);
            let (_, source) = network.registered[&rkey.key[0]];
            // SAFETY: the source is still registered, and `into` is lent until the token is reported.
            unsafe { into.copy_from(source.slice(offset..offset + moved)) };
            sink.transfer_ended(token, succeeded);
        }
        true
    }

    fn give_up(&mut self, peer: Peer, sink: &mut impl Sink) {
        let Network { jobs, ports, .. } = &mut *self.network.borrow_mut();
        let (port, dead) = (&mut ports[self.rank], jobs.rank(self.rank, peer));
        port.frames.remove(&dead);
        port.given_up.insert(port.given_up.partition_point(|&other| other < dead), dead);
        for read in port.reads.extract_if(.., |read| read.from == peer) {
            sink.transfer_ended(read.token, false);
        }
    }

    fn advise(&mut self, _: Peer, _: Memory) -> Advice {
        let Network { dice, rma: Rma::Rdma, .. } = &mut *self.network.borrow_mut() else {
            return Advice::READ;
        };
        let pieces =
            (!dice.one_in(4)).then(|| Pieces::new(1 + dice.roll(3), 1 + dice.roll(2), 0.7));
        let (is_reused, prefers_eager) = (dice.one_in(2), dice.one_in(8));
        Advice { is_reused, may_register: !dice.one_in(8), pieces, prefers_eager }
    }

    unsafe fn register(&mut self, _: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        let network = &mut *self.network.borrow_mut();
        let mut rkey = RemoteKey { len: memory.len() as u64, ..RemoteKey::default() };
        network.keys += 1;
        (rkey.key[0], rkey.key[1]) = (network.keys, access as u32);
        (network.dice.roll(4) > 0).then(|| {
            network.registered.insert(network.keys, (self.rank, memory));
            rkey
        })
    }

    fn poll_key(&mut self, _: Peer, rkey: &mut RemoteKey) -> Poll<bool> {
        let Network { dice, rma: Rma::Rdma, .. } = &mut *self.network.borrow_mut() else {
            return Poll::Ready(true);
        };
        if dice.one_in(3) { Poll::Ready(!rkey.key[0].is_multiple_of(8)) } else { Poll::Pending }
    }

    fn deregister(&mut self, _: Peer, rkey: &RemoteKey) {
        assert!(self.network.borrow_mut().registered.remove(&rkey.key[0]).is_some());
    }

    unsafe fn read(
        &mut self,
        from: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        let network = &mut *self.network.borrow_mut();
        let accepted = network.dice.roll(4) > 0;
        let read = accepted.then_some(Read { from, rkey: *rkey, offset, into, token });
        network.ports[self.rank].reads.extend(read);
        accepted
    }
}
