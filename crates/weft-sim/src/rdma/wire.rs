//! All hosts' adapters and what travels between them.
//!
//! They panic at whatever real adapters punish and the kernel's software devices forgive: a wrong
//! key, a missing permission, an overrun queue, too many reads. A buffer is read only when its
//! request is carried out, even an inline one, a read's data lands only with its answer, and a write
//! may land after its sender has been shut.

mod datagrams;
mod timing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;
use std::{ptr, slice};

use foldhash::HashMap;
use weft_verbs::inventory::Protocol;
use weft_verbs::{
    Access, Buffer, Completion, Event, Operation, QueuePairSizes, ReadDepths, Receive, SendRequest,
    Status,
};

use self::datagrams::Flights;
pub use self::datagrams::{AddressHandle, DatagramFaults, DatagramPair};
use super::Profile;
use super::costs::{COPY, Clocks};
use crate::site::{Cable, Site};

/// Seven tries at the default ACK timeout.
const RETRY_TIME: Duration = Duration::from_millis(7500);

/// What rxe reports for a request on an interface that is down.
const LOCAL_FAILURE: Status = Status(2);

/// One process's use of one adapter.
pub struct Context {
    pub host: usize,
    pub rank: usize,
    pub rail: usize,
    pub events: VecDeque<Event>,
    /// The adapter has been reset, and this context is no use any more.
    pub is_dead: bool,
}

pub struct Registered {
    pub context: usize,
    pub start: u64,
    pub len: u64,
    pub access: Access,
    pub is_stale: bool,
}

pub struct Pair {
    pub context: usize,
    pub sizes: QueuePairSizes,
    pub completions: usize,
    pub shared: Option<usize>,
    /// Set once it is connected.
    pub peer: Option<u32>,
    pub mtu: u32,
    pub depths: ReadDepths,
    /// By its owner, which must then leave it alone.
    pub is_shut: bool,
    /// By its owner or by an error.
    pub is_stopped: bool,
    /// On their way to the peer.
    pub sends: VecDeque<InFlight>,
    /// Carried out, with the answer on its way back.
    pub unacknowledged: VecDeque<InFlight>,
    pub unanswered_since: Option<Duration>,
    /// The requests that hold a place in the send queue until a later completion is polled.
    pub unpolled: VecDeque<u64>,
    pub receives: VecDeque<Receive>,
    /// The completions that it is yet to lose, and whether it has lost any.
    pub to_lose: u32,
    pub has_lost: bool,
    /// The bytes of its reads and writes that have been carried out, pings apart.
    pub transferred: u64,
}

pub struct InFlight {
    pub arrival: Duration,
    pub request: SendRequest,
    /// What a read brings back, or the data of a request that has completed early.
    bytes: Option<Vec<u8>>,
    is_reported: bool,
    /// A send's data when it was posted. A sender that changes it may get away with that on a
    /// fast wire.
    posted: Option<Vec<u8>>,
}

/// A write that was in the network when its sender stopped.
struct Straggler {
    arrival: Duration,
    to: u32,
    target: Buffer,
    bytes: Vec<u8>,
}

/// What a host's adapters have sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sent {
    pub datagrams: u64,
    /// Of every kind, with one acknowledgement for each request on a connection.
    pub packets: u64,
}

pub struct CompletionQueue {
    pub rank: usize,
    pub capacity: u32,
    pub entries: VecDeque<Completion>,
}

#[derive(Default)]
pub struct Wire {
    /// By host.
    pub profiles: Vec<Profile>,
    /// Larger packets vanish.
    pub widest: u32,
    pub contexts: Vec<Context>,
    pub memory: BTreeMap<u32, Registered>,
    /// By rank.
    pub pinned_bytes: BTreeMap<usize, u64>,
    /// The most that any one rank has had pinned.
    pub peak_pinned_bytes: u64,
    /// Those of reliable connections.
    pub pairs: BTreeMap<u32, Pair>,
    pub datagram_pairs: HashMap<u32, DatagramPair>,
    /// The number of queue pairs of both kinds, by host and rail.
    pub pair_counts: BTreeMap<(usize, usize), usize>,
    /// The most that any one adapter has had.
    pub peak_pair_count: usize,
    /// How many times a queue pair has been asked for.
    pub pair_requests: usize,
    /// How many times a port has been queried, and a host's devices listed.
    pub port_queries: usize,
    pub inventories: usize,
    /// By rank: the rail that is nearer to it than the others.
    pub nearest_rails: BTreeMap<usize, usize>,
    /// By host, where its ports are not just full members of the default partition.
    pub partition_keys: BTreeMap<usize, Vec<u16>>,
    /// How many times a send has had to wait for a buffer of a shared receive queue.
    pub receiver_not_ready: usize,
    /// How many address handles have been made.
    pub address_handles: usize,
    pub datagram_faults: DatagramFaults,
    /// The datagrams that have found no receive buffer.
    pub overruns: u64,
    /// By host.
    pub sent: Vec<Sent>,
    /// If set, it gets a rank's number whenever one of its completion queues stops being empty.
    pub woken: Option<Vec<usize>>,
    /// The queue pairs that have requests outstanding.
    pub active: BTreeSet<u32>,
    pub completions: Vec<CompletionQueue>,
    /// Each with its capacity.
    pub shared: Vec<(u32, VecDeque<Receive>)>,
    /// The queue pair that waits for each proof.
    pub awaited: BTreeMap<[u8; 16], u32>,
    /// The ranks that have an event to read.
    pub alerted: BTreeSet<usize>,
    /// By host and rail: until when an adapter that is being reset cannot be opened.
    pub resets: BTreeMap<(usize, usize), Duration>,
    /// How many of the next posts are refused.
    pub refusals: u32,
    pub clocks: Clocks,
    /// By rank: what its memory monitor has yet to report.
    pub changes: BTreeMap<usize, Vec<Range<usize>>>,
    /// The end of each of the program's buffers, by its start. If set, no other memory is cached.
    pub program_buffers: Option<BTreeMap<usize, usize>>,
    /// How many registrations have been made.
    pub registrations: usize,
    stragglers: Vec<Straggler>,
    flights: Flights,
    /// Each with its context, by time and then in the order in which they were added.
    late_events: BTreeMap<(Duration, u32), (usize, Event)>,
    last_number: u32,
}

impl Wire {
    pub fn new(profiles: Vec<Profile>) -> Self {
        Self {
            sent: vec![Sent::default(); profiles.len()],
            profiles,
            widest: u32::MAX,
            ..Self::default()
        }
    }

    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn pair(&mut self, number: u32) -> &mut Pair {
        self.pairs.get_mut(&number).unwrap()
    }

    pub fn report(&mut self, context: usize, event: Event) {
        self.contexts[context].events.push_back(event);
        self.alerted.insert(self.contexts[context].rank);
    }

    pub fn report_at(&mut self, time: Duration, context: usize, event: Event) {
        let number = self.next_number();
        self.late_events.insert((time, number), (context, event));
    }

    pub fn report_port(&mut self, host: usize, rail: usize, is_up: bool) {
        for context in 0..self.contexts.len() {
            if (self.contexts[context].host, self.contexts[context].rail) == (host, rail) {
                self.report(context, if is_up { Event::PortUp(1) } else { Event::PortDown(1) });
            }
        }
    }

    /// An adapter has a fatal error, and its driver takes `time` to reset it.
    pub fn reset(&mut self, site: &mut Site, (host, rail): (usize, usize), time: Duration) {
        self.resets.insert((host, rail), site.now + time);
        for context in 0..self.contexts.len() {
            if (self.contexts[context].host, self.contexts[context].rail) == (host, rail) {
                self.contexts[context].is_dead = true;
                self.report(context, Event::DeviceFailed);
            }
        }
        let is_hit = |pair: &Pair| self.contexts[pair.context].is_dead && !pair.is_stopped;
        let hit = self.pairs.iter().filter(|(_, pair)| is_hit(pair)).map(|(&number, _)| number);
        for number in hit.collect::<Vec<_>>() {
            self.stop(site, number, Status::FLUSHED);
        }
    }

    /// Whether packets pass between two queue pairs.
    pub fn joins(&self, site: &Site, ends: [u32; 2]) -> bool {
        let live = |number| self.pairs.get(&number).filter(|pair| !pair.is_stopped);
        let [Some(a), Some(b)] = ends.map(live) else { return false };
        let (a, b) = (&self.contexts[a.context], &self.contexts[b.context]);
        a.rail == b.rail && site.joins([a.host, b.host], a.rail)
    }

    pub fn post(&mut self, site: &mut Site, number: u32, request: SendRequest) {
        let context = self.pairs[&number].context;
        let is_early = self.profiles[self.contexts[context].host].completes_early
            && !matches!(request.operation, Operation::Read { .. });
        let is_reported = is_early && request.signalled;
        // Soft-iWARP hands TCP the very pages of a long request that asks for no completion.
        let is_copied = is_reported || is_early && request.buffer.len < 4096;
        let bytes = is_copied.then(|| self.load(context, request.buffer));
        let is_send = request.operation == Operation::Send;
        // A frame has just been copied to its buffer.
        let copied = if is_send { request.buffer.len } else { 0 };
        let sent = self.charge(site, context, |costs| costs.post + COPY.of(copied.into()));
        let arrival = site.arrival().max(self.transmit(number, &request, sent));
        let posted = is_send.then(|| self.load(context, request.buffer));
        let in_flight = InFlight { arrival, request, bytes, is_reported, posted };
        self.pair(number).sends.push_back(in_flight);
        self.active.insert(number);
        if is_reported {
            site.has_news = true;
            self.complete(number, request.id, Status::SUCCESS, 0);
        }
    }

    /// The library frees its own buffers. If those were cached, the real allocator would decide
    /// which registrations are hit and which go stale, and a seed would not replay.
    pub fn is_watchable(&self, pages: Range<usize>) -> bool {
        self.program_buffers.as_ref().is_none_or(|buffers| {
            buffers.range(..=pages.start).next_back().is_some_and(|(_, &end)| pages.end <= end)
        })
    }

    /// A rank's buffer gets new pages. Its registrations keep the old ones, and must not be used.
    pub fn discard(&mut self, rank: usize, buffer: &[u8]) {
        let pages = buffer.as_ptr_range();
        let (start, end) = (pages.start as u64, pages.end as u64);
        let mut is_registered = false;
        for memory in self.memory.values_mut().filter(|it| self.contexts[it.context].rank == rank) {
            let is_hit = memory.start < end && start < memory.start + memory.len;
            memory.is_stale |= is_hit;
            is_registered |= is_hit;
        }
        if is_registered {
            self.changes.entry(rank).or_default().push(start as usize..end as usize);
        }
    }

    pub(crate) fn run(&mut self, site: &mut Site) -> Option<Duration> {
        let landing: Vec<_> =
            self.stragglers.extract_if(.., |late| late.arrival <= site.now).collect();
        for Straggler { to, target, bytes, .. } in landing {
            let is_open = self.pairs.get(&to).is_some_and(|pair| !pair.is_stopped);
            if is_open && self.memory.contains_key(&target.key) {
                store(&bytes, target);
            }
        }
        let mut next = self.stragglers.iter().map(|late| late.arrival).min();
        while let Some(due) = self.late_events.first_entry().filter(|it| it.key().0 <= site.now) {
            let (context, event) = due.remove();
            self.report(context, event);
            site.has_news = true;
        }
        let next_event = self.late_events.first_key_value().map(|(&(time, _), _)| time);
        next = [next, next_event, self.run_datagrams(site)].into_iter().flatten().min();
        let mut from = 0;
        while let Some(&number) = self.active.range(from..).next() {
            next = [next, self.run_pair(site, number)].into_iter().flatten().min();
            from = number + 1;
        }
        next
    }

    fn run_pair(&mut self, site: &mut Site, number: u32) -> Option<Duration> {
        let pair = &self.pairs[&number];
        let (peer, mtu) = (pair.peer.expect("a send before the connection was made"), pair.mtu);
        let is_joined = self.joins(site, [number, peer]) && self.pairs[&peer].peer == Some(number);
        let mut is_answered = is_joined;
        while is_joined
            && let Some(&InFlight { arrival, request, .. }) = self.pairs[&number].sends.front()
        {
            is_answered = request.buffer.len.min(mtu) <= self.widest;
            if arrival > site.now || !is_answered || !self.carry(number, peer) {
                break;
            }
            let arrival = site.arrival().max(self.answer([number, peer], &request, site.now));
            let pair = self.pair(number);
            let carried = pair.sends.pop_front().unwrap();
            site.has_news = true;
            pair.unacknowledged.push_back(InFlight { arrival, ..carried });
        }
        let now = site.now;
        let is_due = |answer: &mut InFlight| is_joined && answer.arrival <= now;
        while let Some(InFlight { request, bytes, is_reported, .. }) =
            self.pair(number).unacknowledged.pop_front_if(is_due)
        {
            if let Operation::Read { .. } = request.operation {
                let context = self.pairs[&number].context;
                let is_iwarp =
                    self.profiles[self.contexts[context].host].protocol == Protocol::Iwarp;
                let sink = self.access(context, request.buffer);
                assert!(sink.local_write && (sink.remote_write || !is_iwarp));
                store(&bytes.unwrap(), request.buffer);
            }
            if request.signalled && !is_reported {
                site.has_news = true;
                self.complete(number, request.id, Status::SUCCESS, 0);
            }
        }

        let &Context { host, rail, .. } = &self.contexts[self.pairs[&number].context];
        let is_iwarp = self.profiles[host].protocol == Protocol::Iwarp;
        let pair = self.pair(number);
        let arrivals = pair.sends.front().into_iter().chain(pair.unacknowledged.front());
        let next = arrivals.map(|next| next.arrival).filter(|&at| at > site.now).min();
        if pair.sends.is_empty() && pair.unacknowledged.is_empty() {
            pair.unanswered_since = None;
            self.active.remove(&number);
        } else if is_answered {
            pair.unanswered_since = None;
        } else {
            let waited = site.now - *pair.unanswered_since.get_or_insert(site.now);
            match site.cables[host][rail] {
                // Its TCP keeps trying for longer than any run lasts.
                _ if is_iwarp => {}
                Cable::Pulled => {}
                Cable::Down => self.stop(site, number, LOCAL_FAILURE),
                _ if waited >= RETRY_TIME => self.stop(site, number, Status::RETRIES_EXCEEDED),
                _ => {}
            }
        }
        next
    }

    /// Ends the oldest request with `status`, and flushes the rest.
    pub fn stop(&mut self, site: &mut Site, number: u32, mut status: Status) {
        self.active.remove(&number);
        site.has_news = true;
        let host = self.contexts[self.pairs[&number].context].host;
        if status != Status::FLUSHED && self.profiles[host].hides_failures && site.dice.one_in(2) {
            // The error is lost, so an idle connection is not known to be dead.
            (status, self.pair(number).has_lost) = (Status::SUCCESS, true);
        }
        let pair = self.pair(number);
        pair.is_stopped = true;
        let first = pair.sends.front().map(|first| first.request).zip(pair.peer);
        let sends = pair.unacknowledged.drain(..).chain(pair.sends.drain(..));
        let sends = sends.filter(|send| !send.is_reported).map(|send| send.request.id);
        let receives = pair.receives.drain(..).map(|receive| receive.id);
        for id in sends.chain(receives).collect::<Vec<_>>() {
            self.complete(number, id, std::mem::replace(&mut status, Status::FLUSHED), 0);
        }
        if let Some((SendRequest { operation, buffer, .. }, to)) = first
            && let Operation::Write { address, key } = operation
            && self.memory.get(&buffer.key).is_some_and(|memory| !memory.is_stale)
        {
            let bytes = self.load(self.pairs[&number].context, buffer);
            let arrival = site.now + site.dice.up_to(Duration::from_secs(1));
            let target = Buffer { address, key, ..buffer };
            self.stragglers.push(Straggler { arrival, to, target, bytes });
        }
    }

    /// Carries out the oldest request. False if it has to wait for a receive buffer.
    fn carry(&mut self, number: u32, peer: u32) -> bool {
        let SendRequest { operation, buffer, .. } = self.pairs[&number].sends[0].request;
        let &Pair { context: ours, mtu, depths, .. } = &self.pairs[&number];
        let other = self.pairs.get_mut(&peer).unwrap();
        let theirs = other.context;
        assert!(other.mtu == mtu && depths.outgoing <= other.depths.incoming);
        let profiles = [ours, theirs].map(|context| &self.profiles[self.contexts[context].host]);
        assert!(profiles.iter().all(|profile| buffer.len <= profile.message_bytes));
        let is_iwarp = profiles[0].protocol == Protocol::Iwarp;
        match operation {
            Operation::Send => {
                let receive = match other.shared {
                    Some(queue) => self.shared[queue].1.pop_front(),
                    None => Some(other.receives.pop_front().expect("a send found no buffer")),
                };
                let Some(Receive { id, buffer: into }) = receive else {
                    assert!(!is_iwarp, "a send found no shared buffer");
                    self.receiver_not_ready += 1;
                    return false;
                };
                let is_shared = other.shared.is_some();
                assert!(self.access(theirs, into).local_write && buffer.len <= into.len);
                let (payload, posted) =
                    (self.payload(number), self.pair(number).sends[0].posted.take());
                assert!(posted.as_ref() == Some(&payload), "a send's buffer changed in flight");
                store(&payload, into);
                // A shared buffer would be gone for good, and a small queue has only two.
                let spared =
                    if is_shared { std::mem::take(&mut self.pair(peer).to_lose) } else { 0 };
                self.complete(peer, id, Status::SUCCESS, buffer.len);
                self.pair(peer).to_lose += spared;
                return true;
            }
            Operation::Read { address, key } => {
                let source = Buffer { address, key, ..buffer };
                assert!(self.access(theirs, source).remote_read);
                self.pair(number).sends[0].bytes = Some(self.load(theirs, source));
            }
            Operation::Write { address, key } => {
                let target = Buffer { address, key, ..buffer };
                assert!(self.access(theirs, target).remote_write);
                store(&self.payload(number), target);
            }
        }
        if buffer.len > 1 {
            self.pair(number).transferred += u64::from(buffer.len);
        }
        true
    }

    /// The data of the oldest request, which is a send or a write.
    fn payload(&mut self, number: u32) -> Vec<u8> {
        let pair = self.pair(number);
        let (context, InFlight { request, bytes, .. }) = (pair.context, &mut pair.sends[0]);
        let buffer = request.buffer;
        bytes.take().unwrap_or_else(|| self.load(context, buffer))
    }

    fn load(&self, context: usize, buffer: Buffer) -> Vec<u8> {
        self.access(context, buffer);
        // SAFETY: the range has just been checked to lie in registered memory.
        unsafe { slice::from_raw_parts(buffer.address as *const u8, buffer.len as usize) }.to_vec()
    }

    fn access(&self, context: usize, Buffer { address, len, key }: Buffer) -> Access {
        let memory = self.memory.get(&key).expect("a key that is not registered");
        assert!(memory.context == context && len > 0, "a key of another device");
        assert!(memory.start <= address && address + u64::from(len) <= memory.start + memory.len);
        assert!(!memory.is_stale, "a stale registration is used");
        memory.access
    }

    pub fn complete(&mut self, number: u32, id: u64, status: Status, len: u32) {
        let pair = self.pairs.get_mut(&number).unwrap();
        if pair.to_lose > 0 {
            (pair.to_lose, pair.has_lost) = (pair.to_lose - 1, true);
            return;
        }
        let queue = pair.completions;
        self.add_completion(queue, Completion::new(id, number, status, len));
    }

    fn add_completion(&mut self, queue: usize, completion: Completion) {
        let CompletionQueue { rank, capacity, entries } = &mut self.completions[queue];
        assert!(entries.len() < *capacity as usize, "a completion queue overran");
        if let Some(woken) = self.woken.as_mut().filter(|_| entries.is_empty()) {
            woken.push(*rank);
        }
        entries.push_back(completion);
    }
}

fn store(bytes: &[u8], to: Buffer) {
    assert!(bytes.len() <= to.len as usize);
    // SAFETY: each caller has checked that `to` lies in registered memory.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to.address as *mut u8, bytes.len()) };
}
