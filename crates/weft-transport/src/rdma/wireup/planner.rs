//! The leader's decisions: which path to try next, and when to look again. No I/O.
//!
//! A search starts from both hosts' inventories. Frames wait for the first one after a reset. Later
//! ones are rescans: they run beside the traffic, and look for missing or better lanes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use weft_diagnostic::PathChange;
use weft_verbs::inventory::Inventory;

use super::log::SearchLog;
use super::outages::Outages;
use super::path::{Hosts, Lane, port_of};
use crate::link::{Events, LinkFailure};
use crate::rdma::choice::{self, Candidate, PortName, Workarounds};
use crate::rdma::connection::ConnectionError;
use crate::rdma::hosts::{HostRecord, Listing};
use crate::rdma::messages::{LaneFailure, PathConfig, Proposal, Recovery, SetupError};
use crate::rdma::remote_keys::MOST_RAILS;
use crate::rdma::timer::Timer;

/// Before RDMA has worked, this many attempts get the full time-out. The rest are unlikely paths.
const FULL_TIMEOUT_TRIES: usize = 2;
/// Nor does an attempt get it once this much time is spent, as it is after one rdma_cm time-out.
const FULL_TIMEOUT_BUDGET: Duration = Duration::from_secs(7);

/// While frames wait, no attempt begins after this long. A job with no path then ends within 30 s.
const MOST_TIME: Duration = Duration::from_secs(23);

/// The first pause between rescans and the longest, in seconds. The pause doubles each time.
const PAUSES_WHILE_LOST: (u64, u64) = (1, 8);
const PAUSES_OTHERWISE: (u64, u64) = (10, 320);
/// Without TCP, a rescan holds up no traffic.
const PAUSES_WITHOUT_FALLBACK: (u64, u64) = (1, 4);
/// Contexts seldom come free, but locked memory does.
const PAUSES_IN_SHORTAGE: (u64, u64) = (320, 320);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Start,
    Failover,
    Rescan,
}

impl Purpose {
    /// Few in a failover, since frames wait for it.
    fn most_failures(self) -> usize {
        match self {
            Purpose::Start => 8,
            Purpose::Failover => 4,
            Purpose::Rescan => 16,
        }
    }
}

/// A path that may be tried.
struct PlannedPath {
    config: PathConfig,
    /// The place in the ranking of the best path between the same ports. 0 is the best.
    rank: usize,
    /// Paths of one tier differ only in which rank prefers them.
    tier: usize,
    /// Another address on ports that a better path has.
    is_repeat: bool,
    has_worked: bool,
    megabits: u32,
    queue_pairs: usize,
}

struct Search {
    purpose: Purpose,
    /// Starting with the current attempt.
    plan: VecDeque<PlannedPath>,
    /// The rank of the lane that carries the frames.
    first_rank: usize,
    log: SearchLog,
    /// On the attempts that failed.
    spent: Duration,
    /// One end has no usable port, and warns of that itself.
    lacks_usable_port: bool,
    /// One end has exhausted all its devices, and has warned of that.
    lacks_resources: bool,
}

#[derive(Default)]
pub struct Planner {
    /// Whether the pair wants a lane on every rail.
    pub wants_all_rails: bool,
    /// Whether frames go over TCP while there is no lane.
    has_fallback: bool,
    search: Option<Search>,
    /// The number of the latest attempt.
    number: u32,
    has_searched: bool,
    /// The ends have been told that there is no path.
    has_no_path: bool,
    /// The lanes before the last reset.
    previous: Vec<Proposal>,
    outages: Outages,
    rescan: Option<Timer>,
    rescans: u32,
}

impl Planner {
    pub fn new(has_fallback: bool) -> Self {
        Self { has_fallback, ..Self::default() }
    }

    pub fn handle_closing(&mut self, lanes: Vec<Lane>) {
        (self.search, self.rescan, self.rescans, self.has_searched) = (None, None, 0, false);
        if !lanes.is_empty() {
            self.previous = lanes.into_iter().map(|lane| lane.proposal).collect();
        }
    }

    pub fn handle_lane_failure(&mut self, failure: LaneFailure, hosts: &Hosts) {
        if let Some(lane) = self.previous.iter().find(|lane| lane.number == failure.lane) {
            self.outages.begin(&lane.config, failure.symptom, hosts);
        }
    }

    /// Not during a search.
    pub fn request_all_rails(&mut self) {
        if !std::mem::replace(&mut self.wants_all_rails, true) && self.has_searched {
            self.rescan = Some(Timer::new(Duration::ZERO));
        }
    }

    pub fn awaits_rescan(&self) -> bool {
        self.rescan.is_some()
    }

    /// True once, when it is time to ask for the peer's inventory.
    pub fn starts_rescan(&mut self, now: Instant) -> bool {
        self.rescan.take_if(|pause| pause.is_up(now)).is_some()
    }

    /// Whether the next search is the pair's first.
    pub fn is_new(&self) -> bool {
        !self.has_searched && self.previous.is_empty()
    }

    /// Starts a search. `own_ports` are those that the two ranks prefer.
    pub fn plan(
        &mut self,
        (hosts, record): (&Hosts, &mut HostRecord),
        (listings, own_ports): ([&Listing; 2], [Option<&PortName>; 2]),
        lanes: &[Lane],
        now: Instant,
    ) {
        let purpose = match (self.has_searched, self.previous.is_empty()) {
            (true, _) => Purpose::Rescan,
            (false, true) => Purpose::Start,
            (false, false) => Purpose::Failover,
        };
        (self.has_searched, self.rescan) = (true, None);
        let (ranking, inventories) =
            (record.ranking(&hosts.names, listings), listings.map(|it| &*it.inventory));
        let mut plan = plan_paths(ranking.for_ranks(own_ports), inventories);
        if purpose == Purpose::Failover {
            for Proposal { config, .. } in &self.previous {
                if !plan.iter().any(|planned| planned.config.has_same_ports(config)) {
                    self.outages.begin(config, ConnectionError::Silence.symptom(), hosts);
                }
            }
        }
        self.outages.explain(hosts, inventories);

        let used = lanes.iter().map(|lane| &lane.proposal).chain(&self.previous);
        for known in used.map(|used| &used.config).chain(self.outages.lost()).chain(&record.proven)
        {
            if let Some(planned) = plan.iter_mut().find(|new| new.config.is_same_path(known)) {
                planned.config.workarounds = known.workarounds;
                (planned.has_worked, planned.is_repeat) = (true, false);
            }
        }
        let mut log = SearchLog::new(ranking.rejections.clone());
        if purpose == Purpose::Start {
            plan = first_plan(plan, (hosts, record), &mut log, now);
        } else {
            plan.sort_by_key(|planned| self.priority_of(planned, purpose));
        }
        let first = lanes.first().and_then(|Lane { proposal, .. }| {
            plan.iter().find(|planned| planned.config.has_same_ports(&proposal.config))
        });
        self.search = Some(Search {
            purpose,
            first_rank: first.map_or(usize::MAX, |first| first.rank),
            plan: plan.into(),
            log,
            spent: Duration::ZERO,
            lacks_usable_port: inventories
                .iter()
                .any(|all| choice::usable_devices(all).next().is_none()),
            lacks_resources: false,
        });
    }

    /// Lower goes first, and the ranking decides among equals.
    fn priority_of(&self, planned: &PlannedPath, purpose: Purpose) -> u8 {
        let PlannedPath { config, has_worked, is_repeat, .. } = planned;
        let is_lost = self.outages.lost().any(|lost| lost.has_same_ports(config));
        let is_suspect =
            config.is_link_local() || self.outages.lost().any(|lost| lost.shares_a_port(config));
        match purpose {
            _ if *is_repeat => 4,
            Purpose::Failover if *has_worked && !is_lost => 0,
            Purpose::Rescan if *has_worked => 0,
            _ if !is_suspect => 1,
            _ if *has_worked => 2,
            _ => 3,
        }
    }

    /// `None` when the search has nothing more to try.
    pub fn next_proposal(&mut self, lanes: &[Lane], events: &mut impl Events) -> Option<Proposal> {
        if !lanes.is_empty() {
            self.outages.report_failovers(events);
        }
        let search = self.search.as_mut()?;
        while search.may_go_on() && lanes.len() < MOST_RAILS {
            let planned = search.plan.front()?;
            if search.wants(planned, lanes, self.wants_all_rails, &mut self.outages) {
                self.number += 1;
                return Some(Proposal {
                    number: self.number,
                    config: planned.config.clone(),
                    megabits: planned.megabits,
                    has_short_timeout: !self.previous.is_empty() || !search.allows_full_timeout(),
                });
            }
            search.plan.pop_front();
        }
        None
    }

    /// Counts the time of a failed attempt.
    pub fn spend(&mut self, time: Duration) {
        if let Some(search) = &mut self.search {
            search.spent += time;
        }
    }

    /// Records why the current attempt failed, as seen from `side`.
    pub fn handle_setup_error(&mut self, hosts: &Hosts, side: usize, error: SetupError) {
        let Some(search) = &mut self.search else { return };
        let Some(mut planned) = search.plan.pop_front() else { return };
        let config = &planned.config;
        let recovery = error.recovery;
        search.log.add(hosts, config, side, error);
        let was_in_use = self.previous.iter().any(|lane| lane.config.is_same_path(config));
        if search.purpose == Purpose::Failover && was_in_use {
            self.outages.begin(config, ConnectionError::Silence.symptom(), hosts);
        }
        match recovery {
            Recovery::NextPath | Recovery::Unanswered => {}
            Recovery::AvoidDevice => search
                .plan
                .retain(|other| other.config.ends[side].device != config.ends[side].device),
            Recovery::Shortage => (search.lacks_resources, search.plan) = (true, VecDeque::new()),
            Recovery::RetryWith(workarounds) => {
                planned.config.workarounds = workarounds;
                search.plan.push_front(planned);
            }
        }
    }

    /// The current attempt has become the last of `lanes`. True if it is better than the first.
    pub fn handle_lane(&mut self, hosts: &Hosts, lanes: &[Lane], events: &mut impl Events) -> bool {
        let Some(search) = &mut self.search else { return false };
        // It stays in the plan, since a bond wants it again.
        let Some(PlannedPath { config, rank, .. }) = search.plan.front() else { return false };
        if self.has_no_path && !self.has_fallback {
            // The layer above reports when such an outage begins and ends.
            self.outages.discard(config);
        }
        let was_lost = self.outages.end(config, events);
        if std::mem::take(&mut self.has_no_path) && !was_lost && self.has_fallback {
            let change =
                if self.previous.is_empty() { PathChange::FirstUse } else { PathChange::Restored };
            events.warning(hosts.warning(config, change, 1));
        }
        self.rescans = 0;
        if lanes.len() == 1 {
            search.first_rank = *rank;
        }
        search.purpose == Purpose::Rescan && *rank < search.first_rank
    }

    /// Schedules the next rescan. Returns the reason if there is no path, unless that is known.
    pub fn end_search(&mut self, hosts: &Hosts, lanes: &[Lane]) -> Option<LinkFailure> {
        let search = self.search.take()?;
        let failure = (lanes.is_empty() && search.purpose != Purpose::Rescan).then(|| {
            self.has_no_path = true;
            for lane in &self.previous {
                self.outages.begin(&lane.config, ConnectionError::Silence.symptom(), hosts);
            }
            // Pairs that stripe over the same rails name the same one, whichever each prefers.
            let named = self.previous.iter().min_by_key(|lane| lane.config.ports());
            let lost = named.and_then(|first| self.outages.report_no_path(&first.config));
            let is_unexpected = !(search.lacks_resources || search.lacks_usable_port);
            lost.unwrap_or_else(|| search.log.failure(hosts, search.plan.len(), is_unexpected))
        });
        let lacks_rails = self.wants_all_rails && !search.log.is_empty();
        let (first, longest) = match self.outages.least_count() {
            _ if lanes.is_empty() && !self.has_fallback => PAUSES_WITHOUT_FALLBACK,
            // A path that keeps failing holds up the traffic each time, so it is left for longer.
            Some(count) => (PAUSES_WHILE_LOST.0 << (count - 1).min(6), PAUSES_WHILE_LOST.1),
            None if search.lacks_resources => PAUSES_IN_SHORTAGE,
            None if search.first_rank > 0 || lacks_rails => PAUSES_OTHERWISE,
            None => return failure,
        };
        let seconds = (first << self.rescans.min(8)).min(longest.max(first));
        self.rescan = Some(Timer::new(Duration::from_secs(seconds)));
        self.rescans = self.rescans.saturating_add(1);
        failure
    }
}

impl Search {
    fn wants(
        &self,
        new: &PlannedPath,
        lanes: &[Lane],
        wants_all_rails: bool,
        outages: &mut Outages,
    ) -> bool {
        let Some(Lane { proposal: first, .. }) = lanes.first() else { return true };
        let used = || lanes.iter().map(|lane| &lane.proposal.config);
        let same_path = used().filter(|used| used.is_same_path(&new.config)).count();
        if same_path > 0 {
            return wants_all_rails && same_path < new.queue_pairs;
        }
        let is_unlikely = new.config.is_link_local() && !first.config.is_link_local();
        if new.is_repeat || (is_unlikely && !new.has_worked) {
            return false;
        }
        let is_rescan = self.purpose == Purpose::Rescan;
        let is_free = !used().any(|used| used.shares_a_port(&new.config));
        if is_rescan && new.rank < self.first_rank {
            true
        } else if outages.lost().any(|lost| lost.has_same_ports(&new.config)) {
            if is_rescan && !is_free {
                outages.discard(&new.config);
            }
            is_rescan && is_free
        } else {
            wants_all_rails && is_free && choice::is_rail_beside(new.megabits, first.megabits)
        }
    }

    fn may_go_on(&self) -> bool {
        self.log.failures() < self.purpose.most_failures()
            && (self.purpose == Purpose::Rescan || self.spent < MOST_TIME)
    }

    fn allows_full_timeout(&self) -> bool {
        self.log.failures() < FULL_TIMEOUT_TRIES && self.spent < FULL_TIMEOUT_BUDGET
    }
}

/// Orders a new pair's paths by what other pairs of the same hosts have found. Those that have just
/// been silent are not waited for again, and go in the `log` as they did then.
fn first_plan(
    mut plan: Vec<PlannedPath>,
    (hosts, record): (&Hosts, &HostRecord),
    log: &mut SearchLog,
    now: Instant,
) -> Vec<PlannedPath> {
    plan.retain(|PlannedPath { config, .. }| {
        let silence = record.silence(config).filter(|silence| silence.is_recent(now));
        silence.inspect(|it| log.add(hosts, config, it.side, it.error.clone())).is_none()
    });
    // A rank's own rail is worth a try if it is as good as one that works.
    let good_tier = plan.iter().find(|planned| planned.has_worked).map(|planned| planned.tier);
    plan.sort_by_key(|PlannedPath { config, has_worked, tier, .. }| {
        let has_new_ports = !record.proven.iter().any(|proven| proven.has_same_ports(config));
        let is_promising = *has_worked || has_new_ports && Some(*tier) == good_tier;
        (record.silence(config).is_some(), !is_promising)
    });
    plan
}

fn plan_paths<'a>(
    ranked: impl Iterator<Item = (&'a Candidate, usize)>,
    inventories: [&Inventory; 2],
) -> Vec<PlannedPath> {
    let mut all: Vec<PlannedPath> = Vec::new();
    for (ends, tier) in ranked {
        let ports = [0, 1].map(|side| port_of(&ends[side], inventories[side]));
        let ports = || ports.iter().flatten();
        let config = PathConfig { ends: ends.clone(), workarounds: Workarounds::default() };
        let better = all.iter().position(|better| better.config.has_same_ports(&config));
        all.push(PlannedPath {
            config,
            rank: better.unwrap_or(all.len()),
            tier,
            is_repeat: better.is_some(),
            has_worked: false,
            megabits: ports().map(|port| port.megabits).min().unwrap_or(0),
            queue_pairs: choice::queue_pairs(ports().map(|port| port.links).max().unwrap_or(1)),
        });
    }
    all
}
