//! Two hosts' adapters and the cable between them, in memory.
//!
//! They panic at whatever real adapters punish and the kernel's software devices forgive: a wrong
//! key, a missing permission, an overrun queue, too many reads. Nothing is sent until `run`, and
//! inline data is never copied.

use std::collections::{BTreeMap, VecDeque};
use std::ptr;

use weft_verbs::inventory::Protocol;
use weft_verbs::{
    Access, Buffer, Completion, Event, Operation, QueuePairSizes, ReadDepths, Receive, SendRequest,
    Status,
};

/// What an adapter is like.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub protocol: Protocol,
    pub has_contexts: bool,
    pub has_shared_queues: bool,
    /// The most that creating a queue pair accepts, and the most that a post does.
    pub inline_bytes: (u32, u32),
    pub queue_depth: u32,
    pub reads: ReadDepths,
    pub message_bytes: u32,
    pub mtu: u32,
    /// Without saying so.
    pub needs_route_header: bool,
    pub memlock: Option<u64>,
}

pub struct Registered {
    pub host: usize,
    pub start: u64,
    pub len: u64,
    pub access: Access,
}

pub struct Pair {
    pub host: usize,
    pub sizes: QueuePairSizes,
    pub completions: usize,
    pub shared: Option<usize>,
    /// Set once it is connected.
    pub peer: Option<u32>,
    pub mtu: u32,
    pub depths: ReadDepths,
    pub is_shut: bool,
    pub sends: VecDeque<SendRequest>,
    /// The requests that hold a place in the send queue until a later completion is polled.
    pub unpolled: VecDeque<u64>,
    pub receives: VecDeque<Receive>,
}

#[derive(Default)]
pub struct Wire {
    pub profiles: Vec<Profile>,
    /// Larger packets vanish. With 0, all do.
    pub widest: u32,
    pub memory: BTreeMap<u32, Registered>,
    pub pairs: BTreeMap<u32, Pair>,
    /// Each with its capacity.
    pub completions: Vec<(u32, VecDeque<Completion>)>,
    pub shared: Vec<(u32, VecDeque<Receive>)>,
    /// The queue pair that waits for each proof.
    pub awaited: BTreeMap<[u8; 16], u32>,
    pub events: [VecDeque<Event>; 2],
    last_number: u32,
}

impl Wire {
    pub fn new(profiles: [Profile; 2]) -> Self {
        Self { profiles: profiles.into(), widest: u32::MAX, ..Self::default() }
    }

    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn pair(&mut self, number: u32) -> &mut Pair {
        self.pairs.get_mut(&number).unwrap()
    }

    pub fn pinned_bytes(&self, host: usize) -> u64 {
        self.memory.values().filter(|memory| memory.host == host).map(|memory| memory.len).sum()
    }

    pub fn run(&mut self) {
        for number in self.pairs.keys().copied().collect::<Vec<_>>() {
            while let Some(&request) = self.pairs[&number].sends.front()
                && self.carry(number, request)
            {
                self.pair(number).sends.pop_front();
                if request.signalled {
                    self.complete(number, request.id, Status::SUCCESS, 0);
                }
            }
        }
    }

    pub fn shut(&mut self, number: u32) {
        let pair = self.pair(number);
        pair.is_shut = true;
        let sends = pair.sends.drain(..).map(|request| request.id);
        for id in sends.chain(pair.receives.drain(..).map(|receive| receive.id)).collect::<Vec<_>>()
        {
            self.complete(number, id, Status::FLUSHED, 0);
        }
    }

    /// False if the request has to wait.
    fn carry(&mut self, number: u32, SendRequest { operation, buffer, .. }: SendRequest) -> bool {
        let &Pair { host, peer, mtu, depths, .. } = &self.pairs[&number];
        let peer = peer.expect("a send before the connection was made");
        let Some(other) = self.pairs.get_mut(&peer).filter(|other| !other.is_shut) else {
            return false;
        };
        if buffer.len.min(mtu) > self.widest {
            return false;
        }
        assert_eq!((other.peer, other.mtu), (Some(number), mtu));
        assert!(depths.outgoing <= other.depths.incoming);
        assert!(self.profiles.iter().all(|profile| buffer.len <= profile.message_bytes));
        let is_iwarp = self.profiles[host].protocol == Protocol::Iwarp;
        match operation {
            Operation::Send => {
                let receive = match other.shared {
                    Some(queue) => self.shared[queue].1.pop_front(),
                    None => Some(other.receives.pop_front().expect("a send found no buffer")),
                };
                let Some(Receive { id, buffer: into }) = receive else {
                    assert!(!is_iwarp, "a send found no shared buffer");
                    return false;
                };
                assert!(self.access(1 - host, into).local_write && buffer.len <= into.len);
                self.access(host, buffer);
                copy(buffer, into);
                self.complete(peer, id, Status::SUCCESS, buffer.len);
            }
            Operation::Read { address, key } => {
                let (source, sink) = (Buffer { address, key, ..buffer }, self.access(host, buffer));
                assert!(sink.local_write && (sink.remote_write || !is_iwarp));
                assert!(self.access(1 - host, source).remote_read);
                copy(source, buffer);
            }
            Operation::Write { address, key } => {
                let target = Buffer { address, key, ..buffer };
                assert!(self.access(1 - host, target).remote_write);
                self.access(host, buffer);
                copy(buffer, target);
            }
        }
        true
    }

    fn access(&self, host: usize, Buffer { address, len, key }: Buffer) -> Access {
        let memory = self.memory.get(&key).expect("a key that is not registered");
        assert!(memory.host == host && len > 0);
        assert!(memory.start <= address && address + u64::from(len) <= memory.start + memory.len);
        memory.access
    }

    fn complete(&mut self, number: u32, id: u64, status: Status, len: u32) {
        let (capacity, queue) = &mut self.completions[self.pairs[&number].completions];
        assert!(queue.len() < *capacity as usize, "a completion queue overran");
        queue.push_back(Completion::new(id, number, status, len));
    }
}

fn copy(from: Buffer, to: Buffer) {
    // SAFETY: both ranges have been checked to lie in registered memory.
    unsafe { ptr::copy(from.address as *const u8, to.address as *mut u8, from.len as usize) };
}
