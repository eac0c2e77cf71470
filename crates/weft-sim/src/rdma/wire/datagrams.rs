//! Datagram queue pairs, and what travels between them.
//!
//! A datagram's buffer is read when it leaves its adapter. It is dropped if it finds no receive
//! buffer, is longer than the path's MTU, or meets a dead rail.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use weft_verbs::{
    Buffer, Completion, GRH_BYTES, QueuePairSizes, Receive, RemoteQueuePair, SendRequest, Status,
};

use super::{Context, LOCAL_FAILURE, Wire, store};
use crate::Dice;
use crate::rdma::Profile;
use crate::rdma::costs::{COPY, Resource};
use crate::site::{Cable, Site};

/// The longest that a reordered or doubled datagram is held back.
const MOST_LATENESS: Duration = Duration::from_millis(20);

/// How many in a thousand datagrams meet each fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct DatagramFaults {
    pub lost: usize,
    pub doubled: usize,
    pub reordered: usize,
    /// The send fails, and leaves its queue pair in the state SQE.
    pub failed: usize,
}

pub struct AddressHandle {
    pub host: usize,
    /// On RoCE. An InfiniBand packet stays on the rail that it starts on.
    pub rail: Option<usize>,
    pub has_grh: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// Sends are flushed, and receives go on.
    SendError,
    Stopped,
}

pub struct DatagramPair {
    pub context: usize,
    sizes: QueuePairSizes,
    completions: usize,
    state: State,
    q_key: u32,
    /// Those that have yet to leave, each with its handle and its destination.
    sends: VecDeque<(SendRequest, Weak<AddressHandle>, RemoteQueuePair)>,
    /// The requests that hold a place in the send queue until a later completion is polled.
    pub unpolled: VecDeque<u64>,
    /// Taken from the back, so that thousands of ranks touch few pages.
    receives: Vec<Receive>,
    last_arrival: Duration,
}

enum Step {
    /// The request with this id leaves the queue pair with this number.
    Depart(u32, u64),
    Arrive {
        to: RemoteQueuePair,
        at: (usize, usize),
        has_grh: bool,
        bytes: Vec<u8>,
    },
}

/// What is due, by time and then in the order in which it was added.
#[derive(Default)]
pub(super) struct Flights {
    due: BTreeMap<(Duration, u64), Step>,
    added: u64,
}

impl Flights {
    fn add(&mut self, time: Duration, step: Step) {
        self.added += 1;
        self.due.insert((time, self.added), step);
    }
}

fn strikes(dice: &mut Dice, per_mille: usize) -> bool {
    per_mille > 0 && dice.roll(1000) < per_mille
}

impl DatagramPair {
    pub fn new(context: usize, sizes: QueuePairSizes, completions: usize) -> Self {
        let (sends, unpolled, receives, last_arrival) = Default::default();
        Self {
            context,
            sizes,
            completions,
            state: State::Stopped,
            q_key: 0,
            sends,
            unpolled,
            receives,
            last_arrival,
        }
    }

    pub fn start(&mut self, q_key: u32) {
        *self = Self {
            state: State::Ready,
            q_key,
            ..Self::new(self.context, self.sizes, self.completions)
        };
    }

    pub fn post_receives(&mut self, receives: &[Receive]) {
        self.receives.extend(receives);
        assert!(self.receives.len() <= self.sizes.receives as usize);
    }
}

impl Wire {
    pub fn post_datagram(
        &mut self,
        site: &mut Site,
        number: u32,
        request: SendRequest,
        (handle, to): (&Arc<AddressHandle>, RemoteQueuePair),
    ) {
        let pair = self.datagram_pairs.get_mut(&number).unwrap();
        pair.unpolled.push_back(request.id);
        assert!(pair.unpolled.len() <= pair.sizes.sends as usize);
        pair.sends.push_back((request, Arc::downgrade(handle), to));
        let (context, len) = (pair.context, request.buffer.len);
        let mut time = self.charge(site, context, |costs| costs.post + COPY.of(len.into()));
        let Context { host, rail, .. } = self.contexts[context];
        if let Profile { costs: Some(costs), mtu, .. } = self.profiles[host] {
            let port = [Resource::Transmitter(host, rail)];
            time = self.clocks.occupy(&port, time, costs.on_wire(len, mtu, true));
        }
        self.flights.add(time, Step::Depart(number, request.id));
    }

    /// Flushes all that the queue pair holds.
    pub fn shut_datagrams(&mut self, site: &mut Site, number: u32) {
        let pair = self.datagram_pairs.get_mut(&number).unwrap();
        let sends = pair.sends.drain(..).map(|(request, ..)| request.id);
        let ids: Vec<_> = sends.chain(pair.receives.drain(..).map(|receive| receive.id)).collect();
        let queue = pair.completions;
        (pair.state, site.has_news) = (State::Stopped, true);
        for id in ids {
            self.add_completion(queue, Completion::new(id, number, Status::FLUSHED, 0));
        }
    }

    pub(super) fn run_datagrams(&mut self, site: &mut Site) -> Option<Duration> {
        loop {
            let first = self.flights.due.first_entry()?;
            let (time, _) = *first.key();
            if time > site.now {
                return Some(time);
            }
            match first.remove() {
                Step::Depart(number, id) => self.depart(site, time, number, id),
                Step::Arrive { to, at, has_grh, bytes } => {
                    self.arrive(site, to, at, has_grh, &bytes)
                }
            }
        }
    }

    fn depart(&mut self, site: &mut Site, time: Duration, number: u32, id: u64) {
        let Some(pair) = self.datagram_pairs.get_mut(&number) else { return };
        let (context, queue, faults) = (pair.context, pair.completions, self.datagram_faults);
        let Context { host, rail, is_dead, .. } = self.contexts[context];
        let (profile, cable) = (self.profiles[host], site.cables[host][rail]);
        if is_dead || cable == Cable::Pulled {
            return;
        }
        let Some((request, handle, to)) = pair.sends.pop_front_if(|(first, ..)| first.id == id)
        else {
            return;
        };
        let (handle, len) =
            (handle.upgrade().expect("an address handle went too soon"), request.buffer.len);
        assert!(len <= profile.mtu, "a datagram is longer than its port's MTU");
        let status = match pair.state {
            State::Ready if cable == Cable::Down || strikes(&mut site.dice, faults.failed) => {
                pair.state = State::SendError;
                LOCAL_FAILURE
            }
            State::Ready => Status::SUCCESS,
            _ => Status::FLUSHED,
        };
        if request.signalled || status != Status::SUCCESS {
            site.has_news = true;
            self.add_completion(queue, Completion::new(id, number, status, 0));
        }
        if status != Status::SUCCESS {
            return;
        }
        let bytes = self.load(context, request.buffer);
        self.sent[host].datagrams += 1;
        self.sent[host].packets += 1;
        let is_carried = handle.rail.is_none_or(|theirs| theirs == rail)
            && site.joins([host, handle.host], rail)
            && len <= self.widest.min(self.profiles[handle.host].mtu);
        if !is_carried || strikes(&mut site.dice, faults.lost) {
            return;
        }

        let mut arrival = if site.most_delay.is_zero() { time } else { site.arrival() };
        if let Some(costs) = profile.costs {
            // The switch forwards a packet as it comes, unless the port there is busy.
            let (port, on_wire) =
                ([Resource::Receiver(handle.host, rail)], costs.on_wire(len, profile.mtu, true));
            arrival =
                arrival.max(self.clocks.occupy(&port, time - on_wire, on_wire) + costs.latency);
        } else {
            let last = &mut self.datagram_pairs.get_mut(&number).unwrap().last_arrival;
            arrival = arrival.max(*last);
            *last = arrival;
        }
        let step =
            |bytes| Step::Arrive { to, at: (handle.host, rail), has_grh: handle.has_grh, bytes };
        if strikes(&mut site.dice, faults.doubled) {
            self.flights.add(arrival + site.dice.up_to(MOST_LATENESS), step(bytes.clone()));
        }
        if strikes(&mut site.dice, faults.reordered) {
            arrival += site.dice.up_to(MOST_LATENESS);
        }
        self.flights.add(arrival, step(bytes));
    }

    fn arrive(
        &mut self,
        site: &mut Site,
        to: RemoteQueuePair,
        at: (usize, usize),
        has_grh: bool,
        bytes: &[u8],
    ) {
        let Some(pair) =
            self.datagram_pairs.get_mut(&to.number).filter(|pair| pair.q_key == to.q_key)
        else {
            return;
        };
        let (context, queue) = (pair.context, pair.completions);
        let Context { host, rail, is_dead, .. } = self.contexts[context];
        let is_addressed = (host, rail) == at && (has_grh || !self.profiles[host].needs_grh);
        if is_dead || !is_addressed || pair.state == State::Stopped {
            return;
        }
        let Some(Receive { id, buffer }) = pair.receives.pop() else {
            self.overruns += 1;
            return;
        };
        assert!(self.access(context, buffer).local_write);
        let (address, len) = (buffer.address + GRH_BYTES as u64, buffer.len - GRH_BYTES as u32);
        store(bytes, Buffer { address, len, ..buffer });
        site.has_news = true;
        self.add_completion(
            queue,
            Completion::new(id, to.number, Status::SUCCESS, (GRH_BYTES + bytes.len()) as u32),
        );
    }
}
