//! The leader's decisions: which path to try next, and when to look again. No I/O.
//!
//! A search starts from both inventories. The first after the pairing opens has frames waiting for
//! it. Later ones are reviews: they run beside the traffic, and look for what is missing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use weft_verbs::inventory::Inventory;

use super::account::Account;
use super::outages::Outages;
use super::path::{Hosts, Lane, port_of};
use crate::link::{Events, Failure};
use crate::rdma::choice::{self, Adjustments, Host};
use crate::rdma::connection::Trouble;
use crate::rdma::exposures::MOST_RAILS;
use crate::rdma::messages::{Loss, Proposal, Remedy, Setback, Trial};
use crate::rdma::timer::Timer;

/// A slower rail would add little, and is probably the management network.
const SLOWEST_SPARE: u32 = 4;

/// A bond hashes each queue pair to one member, so it takes more than one for each to use them all.
const QUEUE_PAIRS_PER_LINK: usize = 2;
const MOST_QUEUE_PAIRS_PER_PATH: usize = 4;

/// Before RDMA has worked, this many tries get the full time. The rest are mostly long shots.
const PATIENT_TRIES: usize = 2;
/// Nor does a try get it after this much has been spent, as it has after one call by rdma_cm.
const PATIENT_TIME: Duration = Duration::from_secs(7);

/// While frames wait, no try begins after this much. A job with no path then ends within 30 s.
const MOST_TIME: Duration = Duration::from_secs(23);

/// The first pause between reviews and the longest, in seconds. The pause doubles each time.
const PAUSES_WHILE_LOST: (u64, u64) = (1, 8);
const PAUSES_OTHERWISE: (u64, u64) = (10, 320);
/// With no other way for the frames, a search holds nothing up.
const PAUSES_WHILE_STRANDED: (u64, u64) = (1, 4);
/// Contexts seldom come free, but locked memory does.
const PAUSES_IN_SHORTAGE: (u64, u64) = (320, 320);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Start,
    Failover,
    Review,
}

impl Purpose {
    /// Few in a failover, since frames wait for it.
    fn most_failures(self) -> usize {
        match self {
            Purpose::Start => 8,
            Purpose::Failover => 4,
            Purpose::Review => 16,
        }
    }
}

/// A path that may be tried.
struct Prospect {
    trial: Trial,
    /// The place in the ranking of the best path between the same ports. 0 is the best.
    rank: usize,
    /// Another address on ports that a better path has.
    is_repeat: bool,
    has_worked: bool,
    megabits: u32,
    queue_pairs: usize,
}

struct Search {
    purpose: Purpose,
    /// Starting with the current try.
    plan: VecDeque<Prospect>,
    /// The rank of the lane that carries the frames.
    first_rank: usize,
    account: Account,
    /// On the tries that failed.
    spent: Duration,
    /// One end has no usable port, and says so itself.
    lacks_port: bool,
    /// One end has no room on any device, and has said so.
    is_hopeless: bool,
}

#[derive(Default)]
pub struct Planner {
    /// Whether the pair wants a lane on every rail.
    pub is_wide: bool,
    /// Whether frames go over TCP while there is no lane.
    has_fallback: bool,
    search: Option<Search>,
    /// The number of the latest try.
    number: u32,
    has_searched: bool,
    /// The ends have been told that there is no path.
    is_isolated: bool,
    /// The lanes before the last closing.
    previous: Vec<Proposal>,
    outages: Outages,
    review: Option<Timer>,
    reviews: u32,
}

impl Planner {
    pub fn new(has_fallback: bool) -> Self {
        Self { has_fallback, ..Self::default() }
    }

    pub fn handle_closing(&mut self, lanes: Vec<Lane>) {
        (self.search, self.review, self.reviews, self.has_searched) = (None, None, 0, false);
        if !lanes.is_empty() {
            self.previous = lanes.into_iter().map(|lane| lane.proposal).collect();
        }
    }

    pub fn handle_loss(&mut self, loss: Loss, hosts: &Hosts) {
        if let Some(lane) = self.previous.iter().find(|lane| lane.number == loss.lane) {
            self.outages.begin(&lane.trial, loss.symptom, hosts);
        }
    }

    /// Not during a search.
    pub fn widen(&mut self) {
        if !std::mem::replace(&mut self.is_wide, true) && self.has_searched {
            self.review = Some(Timer::new(Duration::ZERO));
        }
    }

    pub fn awaits_review(&self) -> bool {
        self.review.is_some()
    }

    /// True once, when it is time to ask for the peer's inventory.
    pub fn starts_review(&mut self, now: Instant) -> bool {
        self.review.take_if(|pause| pause.is_up(now)).is_some()
    }

    /// Starts a search. `proven` is what last worked for any rank of that host.
    pub fn plan(
        &mut self,
        hosts: &Hosts,
        inventories: [&Inventory; 2],
        proven: Option<&Trial>,
        lanes: &[Lane],
    ) {
        let purpose = match (self.has_searched, self.previous.is_empty()) {
            (true, _) => Purpose::Review,
            (false, true) => Purpose::Start,
            (false, false) => Purpose::Failover,
        };
        (self.has_searched, self.review) = (true, None);
        let ranking = choice::rank(
            [0, 1].map(|side| Host { name: &hosts.names[side], inventory: inventories[side] }),
        );
        let mut plan = prospects(ranking.candidates, inventories);
        if purpose == Purpose::Failover {
            for Proposal { trial, .. } in &self.previous {
                if !plan.iter().any(|prospect| prospect.trial.has_same_ports(trial)) {
                    self.outages.begin(trial, Trouble::Silence.symptom(), hosts);
                }
            }
        }
        self.outages.explain(hosts, inventories);

        let used = lanes.iter().map(|lane| &lane.proposal).chain(&self.previous);
        for known in used.map(|used| &used.trial).chain(self.outages.lost()).chain(proven) {
            if let Some(prospect) = plan.iter_mut().find(|new| new.trial.is_same_path(known)) {
                prospect.trial.adjustments = known.adjustments;
                (prospect.has_worked, prospect.is_repeat) = (true, false);
            }
        }
        plan.sort_by_key(|prospect| self.turn_of(prospect, purpose));
        let first = lanes.first().and_then(|Lane { proposal, .. }| {
            plan.iter().find(|prospect| prospect.trial.has_same_ports(&proposal.trial))
        });
        self.search = Some(Search {
            purpose,
            first_rank: first.map_or(usize::MAX, |first| first.rank),
            plan: plan.into(),
            account: Account::new(ranking.rejections),
            spent: Duration::ZERO,
            lacks_port: inventories.iter().any(|all| choice::usable_devices(all).next().is_none()),
            is_hopeless: false,
        });
    }

    /// Lower goes first, and the ranking decides among equals.
    fn turn_of(&self, prospect: &Prospect, purpose: Purpose) -> u8 {
        let Prospect { trial, has_worked, is_repeat, .. } = prospect;
        let is_lost = self.outages.lost().any(|lost| lost.has_same_ports(trial));
        let is_suspect =
            trial.is_link_local() || self.outages.lost().any(|lost| lost.shares_a_port(trial));
        match purpose {
            Purpose::Start => u8::from(!has_worked),
            _ if *is_repeat => 4,
            Purpose::Failover if *has_worked && !is_lost => 0,
            Purpose::Review if *has_worked => 0,
            _ if !is_suspect => 1,
            _ if *has_worked => 2,
            _ => 3,
        }
    }

    /// `None` when the search has nothing more to try.
    pub fn next_proposal(&mut self, lanes: &[Lane], events: &mut impl Events) -> Option<Proposal> {
        if !lanes.is_empty() {
            self.outages.report_detours(events);
        }
        let search = self.search.as_mut()?;
        while search.may_go_on() && lanes.len() < MOST_RAILS {
            let prospect = search.plan.front()?;
            if search.wants(prospect, lanes, self.is_wide, &mut self.outages) {
                self.number += 1;
                return Some(Proposal {
                    number: self.number,
                    trial: prospect.trial.clone(),
                    megabits: prospect.megabits,
                    is_hurried: !self.previous.is_empty() || !search.is_patient(),
                });
            }
            search.plan.pop_front();
        }
        None
    }

    /// Counts the time of a try that has failed.
    pub fn spend(&mut self, time: Duration) {
        if let Some(search) = &mut self.search {
            search.spent += time;
        }
    }

    /// Records why the current try failed, as seen from `side`.
    pub fn handle_setback(&mut self, hosts: &Hosts, side: usize, setback: Setback) {
        let Some(search) = &mut self.search else { return };
        let Some(mut prospect) = search.plan.pop_front() else { return };
        let trial = &prospect.trial;
        let remedy = setback.remedy;
        search.account.add(hosts, trial, side, setback);
        let was_in_use = self.previous.iter().any(|lane| lane.trial.is_same_path(trial));
        if search.purpose == Purpose::Failover && was_in_use {
            self.outages.begin(trial, Trouble::Silence.symptom(), hosts);
        }
        match remedy {
            Remedy::NextPath | Remedy::Unanswered => {}
            Remedy::AvoidDevice => {
                search.plan.retain(|other| other.trial.ends[side].device != trial.ends[side].device)
            }
            Remedy::Shortage => (search.is_hopeless, search.plan) = (true, VecDeque::new()),
            Remedy::Adjust(adjustments) => {
                prospect.trial.adjustments = adjustments;
                search.plan.push_front(prospect);
            }
        }
    }

    /// The current try has become the last of `lanes`. True if it is better than the first.
    pub fn handle_lane(&mut self, hosts: &Hosts, lanes: &[Lane], events: &mut impl Events) -> bool {
        let Some(search) = &mut self.search else { return false };
        // It stays in the plan, since a bond wants it again.
        let Some(Prospect { trial, rank, .. }) = search.plan.front() else { return false };
        if self.is_isolated && !self.has_fallback {
            // The layer above reports both ends of such an outage.
            self.outages.dismiss(trial);
        }
        let was_lost = self.outages.end(trial, events);
        if std::mem::take(&mut self.is_isolated) && !was_lost && self.has_fallback {
            let change = if self.previous.is_empty() { "is now in use" } else { "is in use again" };
            events.warning(hosts.warning(trial, change));
        }
        self.reviews = 0;
        if lanes.len() == 1 {
            search.first_rank = *rank;
        }
        search.purpose == Purpose::Review && *rank < search.first_rank
    }

    /// Plans the next review. Returns the reason if there is no path, and that is news.
    pub fn end_search(&mut self, hosts: &Hosts, lanes: &[Lane]) -> Option<Failure> {
        let search = self.search.take()?;
        let failure = (lanes.is_empty() && search.purpose != Purpose::Review).then(|| {
            self.is_isolated = true;
            for lane in &self.previous {
                self.outages.begin(&lane.trial, Trouble::Silence.symptom(), hosts);
            }
            let lost =
                self.previous.first().and_then(|first| self.outages.report_isolation(&first.trial));
            let surprising = !(search.is_hopeless || search.lacks_port);
            lost.unwrap_or_else(|| search.account.failure(hosts, search.plan.len(), surprising))
        });
        let lacks_rails = self.is_wide && !search.account.is_empty();
        let (first, longest) = match self.outages.least_count() {
            _ if lanes.is_empty() && !self.has_fallback => PAUSES_WHILE_STRANDED,
            // A path that keeps failing holds up the traffic each time, so it is left for longer.
            Some(count) => (PAUSES_WHILE_LOST.0 << (count - 1).min(6), PAUSES_WHILE_LOST.1),
            None if search.is_hopeless => PAUSES_IN_SHORTAGE,
            None if search.first_rank > 0 || lacks_rails => PAUSES_OTHERWISE,
            None => return failure,
        };
        let seconds = (first << self.reviews.min(8)).min(longest.max(first));
        self.review = Some(Timer::new(Duration::from_secs(seconds)));
        self.reviews = self.reviews.saturating_add(1);
        failure
    }
}

impl Search {
    fn wants(&self, new: &Prospect, lanes: &[Lane], is_wide: bool, outages: &mut Outages) -> bool {
        let Some(Lane { proposal: first, .. }) = lanes.first() else { return true };
        let used = || lanes.iter().map(|lane| &lane.proposal.trial);
        let twins = used().filter(|used| used.is_same_path(&new.trial)).count();
        if twins > 0 {
            return is_wide && twins < new.queue_pairs;
        }
        let is_long_shot = new.trial.is_link_local() && !first.trial.is_link_local();
        if new.is_repeat || (is_long_shot && !new.has_worked) {
            return false;
        }
        let is_review = self.purpose == Purpose::Review;
        let is_free = !used().any(|used| used.shares_a_port(&new.trial));
        if is_review && new.rank < self.first_rank {
            true
        } else if outages.lost().any(|lost| lost.has_same_ports(&new.trial)) {
            if is_review && !is_free {
                outages.dismiss(&new.trial);
            }
            is_review && is_free
        } else {
            is_wide && is_free && new.megabits.saturating_mul(SLOWEST_SPARE) >= first.megabits
        }
    }

    fn may_go_on(&self) -> bool {
        self.account.failures() < self.purpose.most_failures()
            && (self.purpose == Purpose::Review || self.spent < MOST_TIME)
    }

    fn is_patient(&self) -> bool {
        self.account.failures() < PATIENT_TRIES && self.spent < PATIENT_TIME
    }
}

fn prospects(ranked: Vec<choice::Candidate>, inventories: [&Inventory; 2]) -> Vec<Prospect> {
    let mut all: Vec<Prospect> = Vec::new();
    for ends in ranked {
        let ports = [0, 1].map(|side| port_of(&ends[side], inventories[side]));
        let ports = || ports.iter().flatten();
        let links = ports().map(|port| usize::from(port.links)).max().unwrap_or(1);
        let queue_pairs = if links > 1 { links * QUEUE_PAIRS_PER_LINK } else { 1 };
        let trial = Trial { ends, adjustments: Adjustments::default() };
        let better = all.iter().position(|better| better.trial.has_same_ports(&trial));
        all.push(Prospect {
            trial,
            rank: better.unwrap_or(all.len()),
            is_repeat: better.is_some(),
            has_worked: false,
            megabits: ports().map(|port| port.megabits).min().unwrap_or(0),
            queue_pairs: queue_pairs.min(MOST_QUEUE_PAIRS_PER_PATH),
        });
    }
    all
}
