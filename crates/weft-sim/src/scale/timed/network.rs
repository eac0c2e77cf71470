//! The clocks of cores, ports and flags, and the messages under way.
//!
//! The figures within a host are assumptions, and like the adapter's they are a yardstick: they do
//! not change along with the algorithms.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::task::Poll;

use foldhash::{HashMap, HashSet};
use slab::Slab;
use weft_core::collective::Domains;
use weft_core::datatype::{Buffer, RetainedBuffer};
use weft_core::engine::{Request, Status};

use super::{Machine, Time};
use crate::rdma::costs::{CONNECTX_6, COPY};
use crate::rdma::profile;

pub const LATENCY: Time = CONNECTX_6.latency.as_nanos() as Time;
pub const POST: Time = CONNECTX_6.post.as_nanos() as Time;
pub const COMPLETION: Time = CONNECTX_6.completion.as_nanos() as Time;

/// The RDMA transport's limit. Longer messages between hosts are read in place, from memory that is registered already.
const LONGEST_EAGER: usize = 128 << 10;
/// The same within a host, where the receiver then makes the one copy.
const LONGEST_LOCAL_EAGER: usize = 32 << 10;
/// The messages that a rank may have waiting at its host's port.
const SEND_QUEUE: usize = 16;

/// From a store until another core can see it, if the two share their last cache and if not.
pub const NEAR: Time = 40;
pub const FAR: Time = 120;
/// A core's time to read or write a flag. Several misses are under way at once.
pub const FLAG: Time = 10;
/// To start a copy or a reduction, and to send or receive a message within a host.
const CALL: Time = 5;
const LOCAL_MESSAGE: Time = 50;

const KEPT_STORES: usize = 128;
const LINES: usize = 64;
const MAX_COUNTED_PEERS: usize = 256;

struct Core {
    host: usize,
    domains: Domains,
    clock: Time,
    /// Its turn in the queue of events.
    due: Option<Time>,
    at_port: usize,
    backlog: VecDeque<usize>,
    peers: HashSet<usize>,
}

struct Host {
    ranks: Vec<usize>,
    transmitter: Port,
    receiver: Port,
}

#[derive(Default)]
struct Flag {
    /// The latest steps and their times. A rank runs ahead of the clock, so some are in the future.
    stores: VecDeque<(u64, Time)>,
    waiters: HashSet<usize>,
}

/// One end of a message.
struct Operation {
    rank: usize,
    bytes: usize,
    buffer: Option<RetainedBuffer>,
    /// When it completes, once that is known, and the core's time to take it.
    end: Option<(Time, Time)>,
    is_awaited: bool,
}

struct Message {
    from: usize,
    to: usize,
    bytes: usize,
    /// An eager message has its data, and no send that waits.
    data: Vec<u8>,
    send: Option<usize>,
    receive: Option<usize>,
    /// When it is at the receiver, or for a rendezvous when its envelope is.
    arrival: Option<Time>,
}

/// For one pair. One of the two is empty.
#[derive(Default)]
struct Unmatched {
    messages: VecDeque<usize>,
    receives: VecDeque<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Turn(usize),
    /// These three are a message's data on its way.
    Posted(usize),
    Left(usize),
    Reached(usize),
}

pub struct Network {
    has_bytes: bool,
    cores: Vec<Core>,
    hosts: Vec<Host>,
    flags: Vec<Flag>,
    operations: Slab<Operation>,
    messages: Slab<Message>,
    unmatched: HashMap<(usize, usize), Unmatched>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    pub end: Time,
}

fn copy_time(bytes: usize) -> Time {
    (COPY.nanoseconds_per_byte * bytes as f64) as Time
}

/// One direction of a host's port. Its clock counts bytes: times rounded to a nanosecond would let
/// a run of messages go faster or slower than the line.
#[derive(Default)]
struct Port(u64);

impl Port {
    const BYTES_IN_A_NANOSECOND: u64 = CONNECTX_6.gigabits as u64 / 8;

    /// When a message that comes `now` starts and ends.
    fn carry(&mut self, now: Time, bytes: usize) -> [Time; 2] {
        let bytes = u32::try_from(bytes).expect("a message is under 4 GiB");
        let start = self.0.max(now * Self::BYTES_IN_A_NANOSECOND);
        self.0 = start + CONNECTX_6.with_headers(bytes, profile::CONNECTX_6.mtu);
        [start, self.0].map(|it| it.div_ceil(Self::BYTES_IN_A_NANOSECOND))
    }
}

impl Network {
    pub fn new(machine: &Machine, has_bytes: bool) -> Self {
        let core = |rank: usize| {
            let (host, local) = machine.layout.locate(rank as u32);
            let (backlog, peers) = Default::default();
            let domains = (machine.binding)(local as usize);
            Core {
                host: host as usize,
                domains,
                clock: 0,
                due: Some(0),
                at_port: 0,
                backlog,
                peers,
            }
        };
        let host = |host| {
            let ranks = machine.layout.ranks_on(host).map(|rank| rank as usize).collect();
            Host { ranks, transmitter: Port::default(), receiver: Port::default() }
        };
        Self {
            has_bytes,
            cores: (0..machine.size()).map(core).collect(),
            hosts: (0..machine.layout.hosts()).map(host).collect(),
            flags: (0..machine.size() * LINES).map(|_| Flag::default()).collect(),
            operations: Slab::new(),
            messages: Slab::new(),
            unmatched: HashMap::default(),
            events: (0..machine.size()).map(|rank| Reverse((0, Event::Turn(rank)))).collect(),
            end: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.operations.is_empty()
    }

    pub fn most_peers(&self) -> usize {
        self.cores.iter().map(|core| core.peers.len()).max().unwrap_or(0)
    }

    pub fn finish(&mut self, rank: usize) {
        self.end = self.end.max(self.cores[rank].clock);
    }

    /// Gives `rank` a turn at `time`, or once its core is free, unless it has an earlier one.
    pub fn wake(&mut self, rank: usize, time: Time) {
        let core = &mut self.cores[rank];
        let time = time.max(core.clock);
        if core.due.is_none_or(|due| time < due) {
            core.due = Some(time);
            self.events.push(Reverse((time, Event::Turn(rank))));
        }
    }

    /// Moves time on until a rank has a turn.
    pub fn next_rank(&mut self) -> Option<usize> {
        loop {
            let Reverse((now, event)) = self.events.pop()?;
            match event {
                Event::Turn(rank) if self.cores[rank].due == Some(now) => {
                    let core = &mut self.cores[rank];
                    (core.due, core.clock) = (None, core.clock.max(now));
                    return Some(rank);
                }
                Event::Turn(_) => {}
                Event::Posted(id) => {
                    let from = self.messages[id].from;
                    self.cores[from].backlog.push_back(id);
                    self.transmit(from, now);
                }
                Event::Left(rank) => {
                    self.cores[rank].at_port -= 1;
                    self.transmit(rank, now);
                }
                Event::Reached(id) => {
                    let message = &mut self.messages[id];
                    let port = &mut self.hosts[self.cores[message.to].host].receiver;
                    message.arrival = Some(port.carry(now, message.bytes)[1]);
                    self.deliver(id, Some(now));
                }
            }
        }
    }

    /// Each direction of a port carries one message at a time, in the order of their coming.
    fn transmit(&mut self, rank: usize, now: Time) {
        let core = &mut self.cores[rank];
        while core.at_port < SEND_QUEUE
            && let Some(id) = core.backlog.pop_front()
        {
            let port = &mut self.hosts[core.host].transmitter;
            let [start, end] = port.carry(now, self.messages[id].bytes);
            core.at_port += 1;
            self.events.push(Reverse((end, Event::Left(rank))));
            self.events.push(Reverse((start + LATENCY, Event::Reached(id))));
        }
    }

    fn is_local(&self, one: usize, other: usize) -> bool {
        self.cores[one].host == self.cores[other].host
    }

    fn latency(&self, from: usize, to: usize) -> Time {
        match self.is_local(from, to) {
            true if self.cores[from].domains == self.cores[to].domains => NEAR,
            true => FAR,
            false => LATENCY,
        }
    }

    fn add_operation(&mut self, rank: usize, data: Buffer) -> usize {
        let buffer = self.has_bytes.then(|| data.retain());
        self.operations.insert(Operation {
            rank,
            bytes: data.len(),
            buffer,
            end: None,
            is_awaited: false,
        })
    }

    /// # Safety
    /// `data` stays readable until the request completes.
    pub unsafe fn send(&mut self, from: usize, to: usize, data: Buffer) -> Request {
        let (bytes, is_local) = (data.len(), self.is_local(from, to));
        let is_eager = bytes <= if is_local { LONGEST_LOCAL_EAGER } else { LONGEST_EAGER };
        for (rank, peer) in [(from, to), (to, from)] {
            if !is_local && self.cores[rank].peers.len() < MAX_COUNTED_PEERS {
                self.cores[rank].peers.insert(peer);
            }
        }
        self.cores[from].clock += if is_local { LOCAL_MESSAGE } else { POST };
        self.cores[from].clock += if is_eager { copy_time(bytes) } else { 0 };
        let (now, send) =
            (self.cores[from].clock, (!is_eager).then(|| self.add_operation(from, data)));
        // SAFETY: `data` is readable.
        let data = if is_eager && self.has_bytes { unsafe { data.to_vec() } } else { Vec::new() };
        let arrival = (is_local || !is_eager).then(|| now + self.latency(from, to));
        let id =
            self.messages.insert(Message { from, to, bytes, data, send, receive: None, arrival });
        if arrival.is_none() {
            self.events.push(Reverse((now, Event::Posted(id))));
        }
        self.unmatched.entry((from, to)).or_default().messages.push_back(id);
        self.match_pair(from, to, 0);
        send.map_or(Request::SENT, |send| Request::from_index(send as u32 + 1))
    }

    /// # Safety
    /// `data` stays writable until the request completes.
    pub unsafe fn receive(&mut self, from: usize, to: usize, data: Buffer) -> Request {
        let receive = self.add_operation(to, data);
        self.unmatched.entry((from, to)).or_default().receives.push_back(receive);
        self.match_pair(from, to, self.cores[to].clock);
        Request::from_index(receive as u32 + 1)
    }

    fn match_pair(&mut self, from: usize, to: usize, posted_at: Time) {
        let pair = self.unmatched.get_mut(&(from, to)).expect("the pair has an entry");
        let (Some(&id), Some(&receive)) = (pair.messages.front(), pair.receives.front()) else {
            return;
        };
        (_, _) = (pair.messages.pop_front(), pair.receives.pop_front());
        if pair.messages.is_empty() && pair.receives.is_empty() {
            self.unmatched.remove(&(from, to));
        }
        let is_local = self.is_local(from, to);
        let message = &mut self.messages[id];
        (message.receive, message.arrival) =
            (Some(receive), message.arrival.map(|it| it.max(posted_at)));
        match message.arrival {
            // The receiver takes the envelope, and its read request goes back.
            Some(known) if message.send.is_some() && !is_local => {
                self.cores[to].clock += COMPLETION + POST;
                self.events.push(Reverse((known + COMPLETION + POST + LATENCY, Event::Posted(id))));
            }
            _ => self.deliver(id, None),
        }
    }

    /// Completes both ends, if the data has arrived and the receive is known. The progress loop takes
    /// a message that `comes_at` a posted receive, and `test` any other.
    fn deliver(&mut self, id: usize, comes_at: Option<Time>) {
        let Message { receive: Some(receive), arrival: Some(arrival), .. } = self.messages[id]
        else {
            return;
        };
        let Message { from, to, bytes, data, send, .. } = self.messages.remove(id);
        assert!(
            bytes <= self.operations[receive].bytes,
            "rank {from} overfills a receive of rank {to}"
        );
        if let Some(into) = &self.operations[receive].buffer {
            let source = send.and_then(|send| self.operations[send].buffer.as_ref());
            // SAFETY: neither request has completed, so both buffers are still valid.
            unsafe {
                into.get().copy_from(source.map_or(Buffer::from_bytes(&data), |it| it.get()))
            };
        }
        self.operations[receive].bytes = bytes;
        let is_local = self.is_local(from, to);
        let taking = if is_local { LOCAL_MESSAGE } else { COMPLETION };
        let copying = if is_local || send.is_none() { copy_time(bytes) } else { 0 };
        match comes_at {
            Some(now) => {
                self.cores[to].clock = self.cores[to].clock.max(now) + taking + copying;
                self.complete(receive, arrival + taking + copying, 0);
            }
            None => self.complete(receive, arrival, taking + copying),
        }
        if let Some(send) = send {
            self.complete(send, arrival + taking + copying + self.latency(to, from), taking);
        }
    }

    fn complete(&mut self, id: usize, time: Time, taking: Time) {
        let operation = &mut self.operations[id];
        operation.end = Some((time, taking));
        if let Operation { rank, is_awaited: true, .. } = *operation {
            self.wake(rank, time);
        }
    }

    pub fn test(&mut self, request: Request) -> Option<Status> {
        let id = request.index() as usize - 1;
        let operation = &mut self.operations[id];
        operation.is_awaited = true;
        let (rank, (time, taking)) = (operation.rank, operation.end?);
        if time > self.cores[rank].clock {
            self.wake(rank, time);
            return None;
        }
        self.cores[rank].clock += taking;
        Some(Status { bytes: self.operations.remove(id).bytes, ..Status::EMPTY })
    }

    pub fn work(&mut self, rank: usize, bytes: usize) -> bool {
        self.cores[rank].clock += if bytes == 0 { 0 } else { CALL + copy_time(bytes) };
        self.has_bytes
    }

    pub fn store_flag(&mut self, rank: usize, line: usize, step: u64) {
        self.cores[rank].clock += FLAG;
        let (now, flag) = (self.cores[rank].clock, &mut self.flags[rank * LINES + line]);
        if flag.stores.len() == KEPT_STORES {
            flag.stores.pop_front();
        }
        flag.stores.push_back((step, now));
        for waiter in std::mem::take(&mut flag.waiters) {
            self.wake(waiter, now + self.latency(rank, waiter));
        }
    }

    /// Whether `rank` can see `step` in a flag. If not, it gets a turn once it can, and is free
    /// until then. Polling costs nothing, since the line stays in its cache until it changes.
    pub fn peek_flag(&mut self, rank: usize, local: usize, line: usize, step: u64) -> bool {
        let writer = self.hosts[self.cores[rank].host].ranks[local];
        let (latency, flag) = (self.latency(writer, rank), &mut self.flags[writer * LINES + line]);
        let index = flag.stores.partition_point(|&(stored, _)| stored < step);
        let Some(&(_, stored_at)) = flag.stores.get(index) else {
            flag.waiters.insert(rank);
            return false;
        };
        let is_visible = stored_at + latency <= self.cores[rank].clock;
        if !is_visible {
            self.wake(rank, stored_at + latency);
        }
        is_visible
    }

    pub fn load_flag(&mut self, rank: usize, local: usize, line: usize, step: u64) -> Poll<()> {
        if !self.peek_flag(rank, local, line, step) {
            return Poll::Pending;
        }
        self.cores[rank].clock += FLAG;
        Poll::Ready(())
    }
}
