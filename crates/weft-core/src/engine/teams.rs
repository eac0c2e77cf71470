//! What the engine knows of each team: its members, which of them have failed, and whether it has
//! been revoked. Together they say which operations can no longer succeed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use weft_transport::Peer;

use super::message::{Context, Pattern};
use crate::group::Group;
use crate::{Error, error};

/// Teams that may be added before the first sweep, and between two.
const UNSWEPT: usize = 8;
const SLOTS_FOR_A_TEAM: usize = 32;

#[derive(Clone, Debug)]
pub struct Members {
    pub local: Group,
    pub remote: Option<Group>,
}

impl Members {
    /// The group that a source is a rank of.
    pub fn targets(&self) -> &Group {
        self.remote.as_ref().unwrap_or(&self.local)
    }

    pub fn contains(&self, peer: Peer) -> bool {
        self.local.contains(peer) || self.targets().contains(peer)
    }

    fn failure(&self, peer: Peer) -> Error {
        let (rank, group) = match (self.local.rank_of(peer), &self.remote) {
            (Some(rank), None) => (Some(rank), ""),
            (Some(rank), Some(_)) => (Some(rank), " of the local group"),
            (None, _) => (self.targets().rank_of(peer), " of the remote group"),
        };
        match rank {
            Some(rank) => error!(ProcFailed, "rank {rank}{group} has failed"),
            None => unnamed_failure(),
        }
    }
}

/// A team's owner holds this for as long as it may start operations, and reads it with no lock.
#[derive(Debug, Default)]
pub struct Health(AtomicBool);

impl Health {
    /// Whether a member has failed, or the team has been revoked.
    #[inline(always)]
    pub fn is_broken(&self) -> bool {
        self.0.load(Relaxed)
    }
}

struct Record {
    members: Members,
    health: Weak<Health>,
    /// A team whose revocation holds for this one too.
    parent: Option<Context>,
    /// In the order of [`Teams::failed`].
    failed: Vec<Peer>,
    acknowledged: usize,
}

impl Record {
    fn mark_broken(&self) {
        self.health.upgrade().inspect(|health| health.0.store(true, Relaxed));
    }

    fn add_failed(&mut self, peers: &[Peer]) {
        self.failed.extend(peers.iter().filter(|&&peer| self.members.contains(peer)));
        if !self.failed.is_empty() {
            self.mark_broken();
        }
    }
}

#[derive(Default)]
pub struct Teams {
    /// Grows with each death, revocation and failed request. While it is 0, a message looks at nothing else here.
    pub incidents: u64,
    pub failed: Vec<Peer>,
    has_failed: HashSet<Peer>,
    /// By base context, as are the two sets.
    records: HashMap<Context, Record>,
    revoked: HashSet<Context>,
    /// Teams with a failed member that have been freed. Their late messages are dropped.
    retired: HashSet<Context>,
    kept_by_last_sweep: usize,
}

impl Teams {
    pub fn add(
        &mut self,
        context: Context,
        members: Members,
        health: &Arc<Health>,
        parent: Option<Context>,
    ) {
        let (context, health) = (context.base(), Arc::downgrade(health));
        // `MPI_COMM_SELF` may have a second, short-lived owner.
        if self.record(context).is_some_and(|record| record.health.strong_count() > 0) {
            return;
        }
        let mut record = Record { members, health, parent, failed: Vec::new(), acknowledged: 0 };
        record.add_failed(&self.failed);
        if parent.is_some_and(|parent| self.is_revoked(parent)) {
            self.revoked.insert(context);
        }
        if self.is_revoked(context) {
            record.mark_broken();
        }
        self.records.insert(context, record);
    }

    pub fn members(&self, context: Context) -> Option<&Members> {
        self.record(context).map(|record| &record.members)
    }

    fn record(&self, context: Context) -> Option<&Record> {
        self.records.get(&context.base())
    }

    /// A sweep looks at every record and at `slots` requests, so its cost is spread over as many new teams.
    pub fn is_sweep_due(&self, slots: usize) -> bool {
        self.records.len() >= 2 * self.kept_by_last_sweep + UNSWEPT + slots / SLOTS_FOR_A_TEAM
    }

    /// Forgets the teams that have no owner and are not in `busy`. True if that has retired any.
    pub fn sweep(&mut self, busy: impl Fn() -> HashSet<Context>) -> bool {
        let (busy, retired) = (std::cell::LazyCell::new(busy), self.retired.len());
        self.records.retain(|context, record| {
            let is_kept = record.health.strong_count() > 0 || busy.contains(context);
            if !is_kept && !record.failed.is_empty() {
                self.retired.insert(*context);
            }
            is_kept
        });
        self.kept_by_last_sweep = self.records.len();
        self.retired.len() > retired
    }

    pub fn has_failed(&self, peer: Peer) -> bool {
        self.incidents != 0 && self.has_failed.contains(&peer)
    }

    /// Returns those of `peers` that are news.
    pub fn add_failed(&mut self, peers: &[Peer]) -> Vec<Peer> {
        let news = Vec::from_iter(peers.iter().copied().filter(|&it| self.has_failed.insert(it)));
        self.failed.extend(&news);
        self.incidents += news.len() as u64;
        self.records.values_mut().for_each(|record| record.add_failed(&news));
        news
    }

    pub fn failed_members(&self, context: Context) -> &[Peer] {
        self.record(context).map_or(&[], |record| &record.failed)
    }

    /// Acknowledges the first `count` failed members, and says how many are acknowledged.
    pub fn acknowledge(&mut self, context: Context, count: usize) -> usize {
        self.records.get_mut(&context.base()).map_or(0, |record| {
            record.acknowledged = count.clamp(record.acknowledged, record.failed.len());
            record.acknowledged
        })
    }

    pub fn is_revoked(&self, context: Context) -> bool {
        self.revoked.contains(&context.base())
    }

    /// False if it was revoked already.
    pub fn revoke(&mut self, context: Context) -> bool {
        if self.is_revoked(context) {
            return false;
        }
        self.incidents += 1;
        self.revoked.insert(context.base());
        for (&own, record) in &self.records {
            if own == context.base() || record.parent == Some(context.base()) {
                self.revoked.insert(own);
                record.mark_broken();
            }
        }
        true
    }

    /// Whether nothing more is sent or received in this lane.
    #[inline(never)]
    pub fn is_closed(&self, context: Context) -> bool {
        self.is_revoked(context)
            || (context.is_lane(Context::COLLECTIVES) && !self.failed_members(context).is_empty())
    }

    /// Whether no receive will ever be posted for a message in this lane.
    pub fn is_deserted(&self, context: Context) -> bool {
        context == Context::DISCARDED
            || self.is_closed(context)
            || self.retired.contains(&context.base())
    }

    /// Why the lane is closed, if it is.
    pub fn closure(&self, context: Context) -> Option<Error> {
        self.is_closed(context).then(|| match self.is_revoked(context) {
            true => error!(Revoked, "the communicator has been revoked"),
            false => self.failure(context, self.failed_members(context)[0]),
        })
    }

    /// The error of an operation in `context` that needs `peer`.
    pub fn failure(&self, context: Context, peer: Peer) -> Error {
        self.members(context).map_or_else(unnamed_failure, |members| members.failure(peer))
    }

    pub fn send_refusal(&self, to: Peer, context: Context) -> Option<Error> {
        self.closure(context).or_else(|| self.has_failed(to).then(|| self.failure(context, to)))
    }

    /// The failed member that a pattern names.
    pub fn failed_source(&self, pattern: &Pattern) -> Option<Peer> {
        // The sources of that lane are not ranks.
        let source = pattern.source.filter(|_| !pattern.context.is_lane(Context::CONSTRUCTION))?;
        let targets = self.members(pattern.context)?.targets();
        let rank = usize::try_from(source).ok().filter(|&rank| rank < targets.size())?;
        Some(targets.peer(rank)).filter(|&peer| self.has_failed(peer))
    }

    /// A member that could have matched one of the program's wildcard patterns, and whose failure
    /// is not acknowledged.
    pub fn unacknowledged_source(&self, pattern: &Pattern) -> Option<Peer> {
        let is_wildcard = pattern.source.is_none() && pattern.context.is_lane(0);
        let record = self.record(pattern.context).filter(|_| is_wildcard)?;
        let unacknowledged = &record.failed[record.acknowledged..];
        unacknowledged.iter().copied().find(|&peer| record.members.targets().contains(peer))
    }
}

fn unnamed_failure() -> Error {
    error!(ProcFailed, "a process that this call needs has failed")
}
