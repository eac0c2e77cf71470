//! The agreements of one communicator.
//!
//! Contributions climb the tree, and the root's decision comes down. A rank returns as soon as it
//! has the decision, and remembers it for orphans and new parents. From then on it only answers.
//! docs/internals/resilience.md says why no two survivors decide differently.

use std::collections::BTreeMap;

use weft_transport::Peer;

use super::notice::{Decision, Notice, Outbox, Tally};
use super::ranks::Ranks;
use super::roster::Roster;
use crate::engine::message::Context;
use crate::engine::request::Request;

/// The number of a last agreement, which a rank enters when it has freed the communicator and
/// decided all others. Its decision shows that nobody will ask for those again.
pub const FAREWELL: u64 = u64::MAX;

/// What one member brings to an agreement.
#[derive(Clone, Copy)]
pub struct Contribution<'a> {
    pub flag: i32,
    /// The deaths that it has acknowledged on this communicator.
    pub acknowledged: &'a [Peer],
    pub is_revoked: bool,
    /// A context that has not been used.
    pub offer: Context,
}

/// An agreement that this rank has not decided.
struct Round {
    tally: Tally,
    /// This rank's request and offer. `None` while only its children have entered.
    call: Option<(Request, Context)>,
    /// Those that get the decision from this rank.
    askers: Vec<Peer>,
    reported_to: Option<u32>,
    queried: Ranks,
}

impl Round {
    /// The decision, if this rank is the root and has heard from every survivor.
    fn advance(&mut self, number: u64, roster: &Roster, outbox: &mut Outbox) -> Option<Decision> {
        let (_, offer) = self.call?;
        let (place, tally) = (roster.place(), &mut self.tally);
        for child in place.adopted {
            if !self.queried.contains(child) && !self.askers.contains(&roster.peer(child)) {
                self.queried.insert(child);
                outbox.push((roster.peer(child), Notice::Query(number)));
            }
        }
        if !tally.contributors.missing(roster.me..place.end).is_subset(&roster.dead) {
            return None;
        }
        tally.failed.add(&roster.dead);
        if let Some(parent) = place.parent {
            if self.reported_to.replace(parent) != Some(parent) {
                outbox.push((roster.peer(parent), Notice::Report(number, tally.clone())));
            }
            return None;
        }
        Some(Decision {
            flags: tally.flags,
            failed: tally.failed.clone(),
            has_new_failures: !tally.failed.is_subset(&tally.acknowledged),
            is_revoked: tally.is_revoked,
            oldest_open: tally.oldest_open,
            context: offer.0,
        })
    }
}

#[derive(Default)]
pub struct Agreements {
    /// How many this rank has entered.
    entered: u64,
    open: BTreeMap<u64, Round>,
    remembered: BTreeMap<u64, Decision>,
    /// The decisions that the program has yet to get.
    pub decided: Vec<(Request, Decision)>,
}

impl Agreements {
    pub fn is_empty(&self) -> bool {
        self.entered == 0 && self.open.is_empty()
    }

    /// The number of the next.
    pub fn entered(&self) -> u64 {
        self.entered
    }

    pub fn open(&self) -> Vec<u64> {
        self.open.keys().copied().collect()
    }

    pub fn remembered(&self) -> usize {
        self.remembered.len()
    }

    pub fn enter(&mut self, roster: &Roster, ours: Contribution, call: Request) {
        let number = self.entered;
        self.entered += 1;
        self.contribute(number, roster, ours).call = Some((call, ours.offer));
    }

    pub fn is_in_farewell(&self) -> bool {
        self.open.get(&FAREWELL).is_some_and(|round| round.call.is_some())
    }

    /// False if it has been entered, or another agreement is still open.
    pub fn enter_farewell(&mut self, roster: &Roster) -> bool {
        let has_entered = self.is_in_farewell();
        let is_due = self.entered > 0 && self.open.range(..self.entered).next().is_none();
        if is_due && !has_entered {
            let ours = Contribution {
                flag: 0,
                acknowledged: &[],
                is_revoked: false,
                offer: Context::SELF,
            };
            self.contribute(FAREWELL, roster, ours).call = Some((Request::SENT, ours.offer));
        }
        is_due && !has_entered
    }

    fn contribute(&mut self, number: u64, roster: &Roster, ours: Contribution) -> &mut Round {
        let mut flags = [!0; 2];
        flags[roster.own_side()] = ours.flag;
        let tally = Tally {
            contributors: Ranks::from_iter([roster.me]),
            flags,
            failed: Ranks::default(),
            acknowledged: ours.acknowledged.iter().filter_map(|&it| roster.rank_of(it)).collect(),
            is_revoked: ours.is_revoked,
            oldest_open: self.open.keys().next().map_or(number, |&oldest| oldest.min(number)),
        };
        self.count(number, tally)
    }

    fn count(&mut self, number: u64, tally: Tally) -> &mut Round {
        let round = self.open.entry(number).and_modify(|round| round.tally.add(&tally));
        let (call, askers, reported_to, queried) = Default::default();
        round.or_insert(Round { tally, call, askers, reported_to, queried })
    }

    /// Drops the reports that came only from `dead`, before this rank has entered anything. What the
    /// living have contributed to them comes again. False if none is left.
    pub fn forget(&mut self, dead: &[Peer]) -> bool {
        self.open.retain(|_, round| {
            round.askers.retain(|asker| !dead.contains(asker));
            !round.askers.is_empty()
        });
        !self.open.is_empty()
    }

    /// For a report, or with no tally for a query.
    pub fn note_asker(
        &mut self,
        from: Peer,
        number: u64,
        tally: Option<Tally>,
        outbox: &mut Outbox,
    ) {
        if let Some(decision) = self.remembered.get(&number) {
            return outbox.push((from, Notice::Decided(number, decision.clone())));
        }
        // A decision is forgotten only when the asker has it too.
        if number < self.entered && !self.open.contains_key(&number) {
            return;
        }
        let round = match tally {
            Some(tally) => Some(self.count(number, tally)),
            // Until this rank has reported, there is no decision. Its report will reach the asker.
            None => self.open.get_mut(&number).filter(|round| round.reported_to.is_some()),
        };
        if let Some(round) = round.filter(|round| !round.askers.contains(&from)) {
            round.askers.push(from);
        }
    }

    /// `from` is the rank that it came from, if this one is not the root.
    pub fn decide(
        &mut self,
        from: Option<Peer>,
        number: u64,
        decision: Decision,
        outbox: &mut Outbox,
    ) {
        let Some((call, _)) = self.open.get(&number).and_then(|round| round.call) else { return };
        let askers = self.open.remove(&number).into_iter().flat_map(|round| round.askers);
        // The largest subtree reports last as a rule, and has the longest way to go.
        let others = askers.rev().filter(|&asker| Some(asker) != from);
        outbox.extend(others.map(|asker| (asker, Notice::Decided(number, decision.clone()))));
        if number == FAREWELL {
            return *self = Self::default();
        }
        self.remembered = self.remembered.split_off(&decision.oldest_open);
        self.remembered.insert(number, decision.clone());
        self.decided.push((call, decision));
    }

    pub fn advance(&mut self, number: u64, roster: &Roster, outbox: &mut Outbox) {
        let round = self.open.get_mut(&number);
        if let Some(decision) = round.and_then(|round| round.advance(number, roster, outbox)) {
            self.decide(None, number, decision, outbox);
        }
    }
}
