//! A job: each rank's engine and network, and the loop that gives them turns and moves the clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use weft_core::engine::{CreditLimits, Diagnostic, Engine};
use weft_diagnostic::{Cause, Scope};
use weft_settings::Settings;
use weft_transport::link::LinkFailure;
use weft_transport::net::{Endpoint, Member, Reach, Set};
use weft_transport::rdma::{HostShare, Rdma};
use weft_transport::{ControlPath, Fault, Peer, Peers};
use weft_verbs::Runtime;

pub use crate::node::Node;
use crate::node::identity;
use crate::world::{Seat, World};

/// The eager payload that one rank may have outstanding at another.
pub const ALLOWANCE: usize = 60_000;

/// What a round costs when something happens in it.
const ROUND: Duration = Duration::from_micros(20);

pub struct Rank {
    pub engine: Engine<Node>,
    /// Until then it is as if under SIGSTOP.
    pub stopped_until: Duration,
    peers: Peers,
    pub next_service: Duration,
}

pub struct Cluster {
    /// `None` for one that has ended.
    pub ranks: Vec<Option<Rank>>,
    pub seats: Vec<Seat>,
    pub now: Duration,
    /// How often the service thread wakes. A longer tick than the real one makes waiting cheaper.
    pub tick: Duration,
    /// What the user is shown: each text once, as by the launcher.
    pub warnings: Vec<String>,
    /// The warnings about pairs of hosts, by the cause under which the launcher would merge them.
    pub causes: BTreeMap<Cause, Vec<String>>,
    /// Each report that an outage begins or ends, with its time and its host.
    pub outages: Vec<(Duration, usize, String)>,
    pub faults: Vec<Fault>,
    start: Instant,
}

impl Cluster {
    /// Ranks are dealt to the world's hosts in turn.
    pub fn new(world: World, size: usize, settings: &Settings) -> Self {
        Self::with_allowance(world, size, settings, ALLOWANCE)
    }

    pub fn with_allowance(
        world: World,
        size: usize,
        settings: &Settings,
        allowance: impl Into<CreditLimits> + Copy,
    ) -> Self {
        let hosts = world.site.cables.len();
        let seats = world.seat((0..size).map(|rank| rank % hosts));
        let directory = Arc::new(Mutex::new(Vec::new()));
        let start = |seat: &Seat| {
            let (local_rank, local_ranks) =
                ((seat.rank / hosts) as u32, (size - seat.host).div_ceil(hosts) as u32);
            let share =
                HostShare { local_rank, local_ranks, remote_ranks: size as u32 - local_ranks };
            let link = match settings.general.transports.rdma {
                true => Rdma::with_verbs(seat.clone(), settings, share),
                false => Err(LinkFailure::new("WEFT_TRANSPORTS leaves it out", false)),
            };
            let (os, (name, secret)) = (Box::new(seat.clone()), identity(seat.rank));
            let me = Member { name, secret, job_size: size as u32, local_ranks };
            let net = Endpoint::new(link, os, me, settings, Reach::Anywhere).unwrap();
            directory.lock().unwrap().push(net.address());
            let node = Node { net, directory: directory.clone() };
            Some(Rank {
                engine: Engine::new(node, Peer(seat.rank as u32), allowance),
                stopped_until: Duration::ZERO,
                peers: Peers::new(name, size as u32),
                next_service: Duration::ZERO,
            })
        };
        Self {
            ranks: seats.iter().map(start).collect(),
            seats,
            now: Duration::ZERO,
            tick: Duration::from_millis(50),
            warnings: Vec::new(),
            causes: BTreeMap::new(),
            outages: Vec::new(),
            faults: Vec::new(),
            start: Instant::now(),
        }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.seats[0].world()
    }

    pub fn rank(&mut self, rank: usize) -> &mut Rank {
        self.ranks[rank].as_mut().expect("the rank has ended")
    }

    /// A rank's engine, unless it is stopped or has ended.
    pub fn running(&mut self, rank: usize) -> Option<&mut Engine<Node>> {
        let rank = self.ranks[rank].as_mut().filter(|rank| rank.stopped_until <= self.now)?;
        Some(&mut rank.engine)
    }

    /// Ends a rank as SIGKILL would: no goodbye gets out.
    pub fn kill(&mut self, rank: usize) {
        self.world().close_sockets(rank);
        self.ranks[rank] = None;
    }

    /// Such as `rdma node0 card0 ...`, or nothing if the two have not talked.
    pub fn path(&mut self, from: usize, to: usize) -> String {
        let paths = self.net(from).paths().into_iter();
        let paths = paths.filter(|path| path.peer.index() == to);
        paths.map(|path| format!("{} {}", path.transport, path.detail)).collect()
    }

    pub fn net(&mut self, rank: usize) -> &Endpoint<Rdma<Seat>> {
        &self.rank(rank).engine.transport().net
    }

    pub fn is_connected(&mut self, (from, to): (usize, usize)) -> bool {
        self.net(from).connected().contains(&Peer(to as u32))
    }

    /// Whether a descriptor would wake the rank's service thread.
    pub fn is_called(&self, rank: usize) -> bool {
        let world = self.world();
        world.rdma.alerted.contains(&rank)
            || world.tcp.ready(self.now, rank, Set::Control).next().is_some()
    }

    /// Runs a rank's service thread if that is due, and a poll. True if anything happened.
    pub fn turn(&mut self, rank: usize, is_called: bool) -> bool {
        let (seat, rank) = (&self.seats[rank], self.ranks[rank].as_mut().expect("it runs"));
        seat.world().rdma.alerted.remove(&seat.rank);
        let events = rank.engine.events();
        if is_called || rank.next_service <= self.now {
            rank.next_service = self.now + self.tick;
            let (node, sink) = rank.engine.transport_and_sink();
            node.net.service(self.start + self.now, &mut rank.peers, sink);
        }
        // One for each turn, so that anything may happen while a registration is pending.
        let has_run_job = seat.run_job();
        // A call that is charged for the future would keep the link waiting until then.
        if !has_run_job || seat.clock() <= self.now {
            rank.engine.progress();
        }
        for diagnostic in rank.engine.diagnostics().drain(..) {
            match diagnostic {
                Diagnostic::Warning(warning) => {
                    let text = warning.explain("some ranks").to_string();
                    match warning.scope() {
                        Scope::Outage { .. } => self.outages.push((self.now, seat.host, text)),
                        _ if self.warnings.contains(&text) => {}
                        scope => {
                            if let Scope::HostPair { cause, .. } = scope {
                                self.causes.entry(cause).or_default().push(text.clone());
                            }
                            self.warnings.push(text);
                        }
                    }
                }
                Diagnostic::Fault(fault) => self.faults.push(fault),
            }
        }
        has_run_job || is_called || seat.has_jobs() || rank.engine.events() != events
    }

    /// Gives each running rank a turn, and then moves the clock to when something is next due.
    /// Some are late for their turn. True if anything happened.
    pub fn round(&mut self) -> bool {
        let (mut happened, mut is_late) = (false, false);
        let mut next = self.now + self.tick;
        for rank in 0..self.ranks.len() {
            if self.ranks[rank].is_none() {
                self.seats[rank].run_all_jobs();
            }
            if self.running(rank).is_none() {
                continue;
            }
            let is_called = self.is_called(rank);
            if is_called && self.world().site.dice.one_in(4) {
                is_late = true;
                continue;
            }
            happened |= self.turn(rank, is_called);
            next = next.min(self.rank(rank).next_service);
        }
        let mut world = self.seats[0].world();
        let due = world.run().unwrap_or(next).min(next);
        let is_busy = std::mem::take(&mut world.site.has_news) || happened || is_late;
        self.now = if is_busy { self.now + ROUND } else { due };
        world.site.now = self.now;
        happened
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.ranks.clear();
        self.seats.iter().for_each(Seat::run_all_jobs);
    }
}
