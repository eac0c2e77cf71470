//! All hosts' TCP, in memory. A kernel goes on acknowledging and accepting while its process is
//! stopped, and never gives up on a connection by itself.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::time::Duration;

use weft_transport::net::{KEEPALIVE, Key, Set};

use crate::Dice;
use crate::site::Site;

/// A call to a host that does not answer is repeated after this long, and then twice as long.
const FIRST_RETRY: Duration = Duration::from_secs(1);

enum State {
    Listening(VecDeque<usize>),
    /// With the port, and the time of the next call and the pause after it.
    Dialling(u16, Duration, Duration),
    /// With the other end.
    Open(usize),
    Failed(ErrorKind),
}

struct End {
    state: State,
    /// Ours, and the other end's.
    hosts: [usize; 2],
    network: usize,
    /// Each with the time at which it arrives. An empty one ends the stream.
    outbox: VecDeque<(Duration, Vec<u8>)>,
    inbox: VecDeque<u8>,
    /// The bytes that may still be sent before the other end reads some.
    room: usize,
    has_sent_end: bool,
    has_received_end: bool,
    segments: u32,
    sent_segments: u64,
    /// The last to watch it.
    rank: Option<usize>,
    /// `None` while it sends none.
    last_keepalive: Option<Duration>,
}

#[derive(Default)]
pub struct Sockets {
    ends: Vec<End>,
    /// By host and port.
    listeners: BTreeMap<(usize, u16), usize>,
    /// The ends that are dialling, or have something to deliver.
    active: BTreeSet<usize>,
    /// By rank and end, and whether room for output is wanted.
    pub watched: BTreeMap<(usize, usize), (Set, Key, bool)>,
    /// By rank.
    pub timers: BTreeMap<usize, Duration>,
    /// The names that processes hold, by host.
    pub reserved: BTreeSet<(usize, u64)>,
    /// The descriptors that each process may open.
    pub spare_files: Option<usize>,
    /// No connect gets an answer.
    pub is_firewalled: bool,
    /// If it is `Some`, a rank is added whenever something reaches one of its sockets.
    pub woken: Option<Vec<usize>>,
}

impl Sockets {
    fn add(&mut self, state: State, hosts: [usize; 2], network: usize, dice: &mut Dice) -> usize {
        self.ends.push(End {
            state,
            hosts,
            network,
            outbox: VecDeque::new(),
            inbox: VecDeque::new(),
            room: dice.pick(&[3000, 20_000, 1 << 18]),
            has_sent_end: false,
            has_received_end: false,
            segments: 1,
            sent_segments: 0,
            rank: None,
            last_keepalive: Some(Duration::ZERO),
        });
        self.ends.len() - 1
    }

    pub fn listen(&mut self, site: &mut Site, host: usize, port: u16) -> usize {
        let index = self.add(State::Listening(VecDeque::new()), [host; 2], 0, &mut site.dice);
        self.listeners.insert((host, port), index);
        index
    }

    pub fn connect(
        &mut self,
        site: &mut Site,
        hosts: [usize; 2],
        network: usize,
        port: u16,
    ) -> usize {
        let state = State::Dialling(port, site.arrival(), FIRST_RETRY);
        let index = self.add(state, hosts, network, &mut site.dice);
        self.active.insert(index);
        index
    }

    pub fn accept(&mut self, listener: usize) -> Option<usize> {
        match &mut self.ends[listener].state {
            State::Listening(backlog) => backlog.pop_front(),
            _ => None,
        }
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn segments_from(&self, host: usize) -> u64 {
        self.ends.iter().filter(|end| end.hosts[0] == host).map(|end| end.sent_segments).sum()
    }

    /// How many of a host's connections send keepalives.
    pub fn keepalives_on(&self, host: usize) -> usize {
        let is_open = |end: &&End| matches!(end.state, State::Open(_)) && !end.has_sent_end;
        let open = self.ends.iter().filter(is_open);
        open.filter(|end| end.hosts[0] == host && end.last_keepalive.is_some()).count()
    }

    pub fn watch(&mut self, (rank, index): (usize, usize), watcher: (Set, Key, bool)) {
        self.ends[index].rank = Some(rank);
        self.watched.insert((rank, index), watcher);
    }

    fn wake(&mut self, index: usize) {
        self.woken.iter_mut().for_each(|woken| woken.extend(self.ends[index].rank));
    }

    pub fn network_of(&self, index: usize) -> usize {
        self.ends[index].network
    }

    pub fn peer_of(&self, index: usize) -> usize {
        self.ends[index].hosts[1]
    }

    pub fn run(&mut self, site: &mut Site) -> Option<Duration> {
        let mut next = self.timers.values().copied().filter(|&at| at > site.now).min();
        let mut from = 0;
        while let Some(&index) = self.active.range(from..).next() {
            next = [next, self.run_end(site, index)].into_iter().flatten().min();
            from = index + 1;
        }
        next
    }

    fn run_end(&mut self, site: &mut Site, index: usize) -> Option<Duration> {
        let End { hosts, network, .. } = self.ends[index];
        let is_joined = site.joins(hosts, network);
        match self.ends[index].state {
            State::Dialling(_, at, _) if at > site.now => return Some(at),
            State::Dialling(port, _, pause) if !is_joined || self.is_firewalled => {
                self.ends[index].state = State::Dialling(port, site.now + pause, pause * 2);
                return Some(site.now + pause);
            }
            State::Dialling(port, ..) => {
                site.has_news = true;
                self.wake(index);
                self.ends[index].state = match self.listeners.get(&(hosts[1], port)) {
                    None => State::Failed(ErrorKind::ConnectionRefused),
                    Some(&listener) => {
                        let state = State::Open(index);
                        let other = self.add(state, [hosts[1], hosts[0]], network, &mut site.dice);
                        if let State::Listening(backlog) = &mut self.ends[listener].state {
                            backlog.push_back(other);
                        }
                        self.wake(listener);
                        State::Open(other)
                    }
                };
            }
            State::Open(_) if !is_joined => return None,
            State::Open(other) => {
                let [ours, theirs] = self.ends.get_disjoint_mut([index, other]).unwrap();
                while let Some((_, bytes)) = ours.outbox.pop_front_if(|(at, _)| *at <= site.now) {
                    site.has_news = true;
                    theirs.has_received_end |= bytes.is_empty();
                    theirs.inbox.extend(&bytes);
                    ours.sent_segments += 1;
                    self.woken.iter_mut().for_each(|woken| woken.extend(theirs.rank));
                    (ours.segments, theirs.segments) = (ours.segments + 1, theirs.segments + 1);
                }
                if let Some(&(at, _)) = ours.outbox.front() {
                    return Some(at);
                }
            }
            State::Listening(_) | State::Failed(_) => {}
        }
        self.active.remove(&index);
        None
    }

    pub fn send(
        &mut self,
        site: &mut Site,
        index: usize,
        parts: &[io::IoSlice],
    ) -> io::Result<usize> {
        let end = &mut self.ends[index];
        match end.state {
            State::Failed(kind) => return Err(kind.into()),
            State::Open(_) if end.has_sent_end => return Err(ErrorKind::BrokenPipe.into()),
            State::Open(_) => {}
            _ => return Ok(0),
        }
        let mut bytes = Vec::new();
        for part in parts {
            bytes.extend_from_slice(&part[..part.len().min(end.room - bytes.len())]);
        }
        let len = bytes.len();
        end.room -= len;
        if len > 1 && site.dice.one_in(4) {
            let rest = bytes.split_off(1 + site.dice.roll(len - 1));
            end.outbox.push_back((site.arrival(), std::mem::replace(&mut bytes, rest)));
        }
        if len > 0 {
            end.outbox.push_back((site.arrival(), bytes));
            self.active.insert(index);
        }
        Ok(len)
    }

    pub fn receive(&mut self, index: usize, into: &mut [u8]) -> io::Result<usize> {
        let end = &mut self.ends[index];
        match end.state {
            State::Failed(kind) => Err(kind.into()),
            State::Open(_)
                if end.inbox.is_empty() && (end.has_received_end || end.has_sent_end) =>
            {
                Err(io::Error::new(ErrorKind::UnexpectedEof, "closed by the peer"))
            }
            State::Open(other) => {
                let len = io::Read::read(&mut end.inbox, into)?;
                self.ends[other].room += len;
                if len > 0 && self.ends[other].room == len {
                    self.wake(other);
                }
                Ok(len)
            }
            _ => Ok(0),
        }
    }

    /// What has been sent still arrives, however late.
    pub fn shut(&mut self, site: &mut Site, index: usize) {
        let end = &mut self.ends[index];
        match &mut end.state {
            State::Open(_) if !end.has_sent_end => {
                end.has_sent_end = true;
                end.outbox.push_back((site.arrival(), Vec::new()));
                self.active.insert(index);
            }
            State::Listening(backlog) => {
                std::mem::take(backlog).into_iter().for_each(|caller| self.shut(site, caller));
                self.listeners.retain(|_, &mut listener| listener != index);
            }
            State::Dialling(..) => end.state = State::Failed(ErrorKind::ConnectionAborted),
            _ => {}
        }
    }

    pub fn set_keepalive(&mut self, index: usize, is_on: bool) {
        self.ends[index].last_keepalive = is_on.then_some(Duration::ZERO);
    }

    pub fn segments_received(&mut self, site: &Site, index: usize) -> u32 {
        let end = &mut self.ends[index];
        let is_due = end.last_keepalive.is_some_and(|last| site.now >= last + KEEPALIVE);
        if is_due && site.joins(end.hosts, end.network) {
            (end.segments, end.last_keepalive) = (end.segments + 1, Some(site.now));
        }
        end.segments
    }

    /// The keys that are ready in one of a rank's sets.
    pub fn ready(&self, now: Duration, rank: usize, set: Set) -> impl Iterator<Item = Key> {
        let is_ready = move |index: usize, wants_room: bool| {
            let end = &self.ends[index];
            match &end.state {
                State::Listening(backlog) => !backlog.is_empty(),
                State::Dialling(..) => false,
                State::Failed(_) => true,
                State::Open(_) => {
                    let has_input = !end.inbox.is_empty() || end.has_received_end;
                    has_input || end.has_sent_end || (wants_room && end.room > 0)
                }
            }
        };
        let rings = set == Set::Control && self.timers.get(&rank).is_some_and(|&at| at <= now);
        self.watched
            .range((rank, 0)..(rank + 1, 0))
            .filter(move |&(&(_, index), &(within, _, output))| {
                within == set && is_ready(index, output)
            })
            .map(|(_, &(_, key, _))| key)
            .chain(rings.then_some(Key::Timer))
    }

    pub fn close_all(&mut self, site: &mut Site, rank: usize) {
        let all = self.watched.range((rank, 0)..(rank + 1, 0)).map(|(&(_, index), _)| index);
        all.collect::<Vec<_>>().into_iter().for_each(|index| self.shut(site, index));
    }

    /// What is in flight is lost.
    pub fn reset_one(&mut self, dice: &mut Dice) {
        let is_open = |&index: &usize| matches!(self.ends[index].state, State::Open(_));
        let open: Vec<_> = self.watched.keys().map(|&(_, index)| index).filter(is_open).collect();
        if open.is_empty() {
            return;
        }
        let end = &mut self.ends[dice.pick(&open)];
        let reset = State::Failed(ErrorKind::ConnectionReset);
        if let State::Open(other) = std::mem::replace(&mut end.state, reset) {
            self.ends[other].has_received_end = true;
        }
    }
}
