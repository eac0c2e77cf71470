//! Revocation and agreement, as state machines. They take notices and deaths, and give notices and
//! decisions. docs/internals/resilience.md has the design.

mod agreement;
mod notice;
mod ranks;
mod revocation;
mod roster;

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use weft_transport::Peer;

pub use self::agreement::Contribution;
use self::agreement::{Agreements, FAREWELL};
pub use self::notice::Notice;
use self::notice::{Decision, Outbox};
use self::revocation::{ALL_COVERED, Revocation};
pub use self::roster::Roster;
use super::message::Context;
use super::request::Request;
use super::teams::Members;
use crate::group::Group;

/// How an agreement has ended. But for `flag` on an intercommunicator, it is the same at every survivor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agreement {
    /// The AND of the flags, or on an intercommunicator of the remote group's.
    pub flag: i32,
    /// Every member that did not contribute, or that a contributor knew to be dead.
    pub failed: Vec<Peer>,
    /// Some contributor had not acknowledged all of those.
    pub has_new_failures: bool,
    /// Some contributor had seen the communicator revoked.
    pub is_revoked: bool,
    /// One member's offer.
    pub context: Context,
}

impl Agreement {
    /// `members` without the failed, in their order. `None` if no remote group is left.
    pub fn survivors(&self, Members { local, remote }: &Members) -> Option<Members> {
        let failed = Group::from_iter(self.failed.iter().copied());
        let remote = remote.as_ref().map(|remote| remote.difference(&failed));
        let is_whole = remote.as_ref().is_none_or(|remote| !remote.is_empty());
        is_whole.then(|| Members { local: local.difference(&failed), remote })
    }
}

/// What is kept for a communicator. Most have none, and it may outlive the communicator.
#[derive(Default)]
struct Record {
    /// `None` while only others have begun, and the communicator may not exist here yet.
    roster: Option<Roster>,
    agreements: Agreements,
    revocation: Option<Revocation>,
    is_freed: bool,
}

/// What the engine has to do next.
pub enum Effect {
    Send(Peer, Context, Notice),
    Decide(Request, Context, Agreement),
}

#[derive(Default)]
pub struct Recovery {
    records: BTreeMap<Context, Record>,
    /// The revocations that this process has seen through.
    spread: HashSet<Context>,
    /// It is about to finalize, and may not be able to open a connection any more.
    only_answers: bool,
    /// A farewell may have been sent.
    pub has_freed_any: bool,
    pub effects: VecDeque<Effect>,
}

impl Recovery {
    /// The communicators that have a record, and the decisions that are remembered for them.
    pub fn kept(&self) -> usize {
        self.records.values().map(|record| 1 + record.agreements.remembered()).sum()
    }

    /// Takes on spreading a revocation, unless that has been done.
    pub fn revoke(&mut self, context: Context, roster: impl FnOnce() -> Roster) {
        if !self.only_answers && !self.spread.contains(&context) {
            self.change(context, None, |record, outbox| {
                let roster = record.roster.get_or_insert_with(roster);
                record.revocation.get_or_insert_with(|| Revocation::start(roster, outbox));
            });
        }
    }

    /// Enters the communicator's next agreement. `request` comes back with the decision.
    pub fn agree(
        &mut self,
        context: Context,
        roster: impl FnOnce() -> Roster,
        ours: Contribution,
        request: Request,
    ) {
        let next = self.records.get(&context).map_or(0, |record| record.agreements.entered());
        self.change(context, Some(next), |record, _| {
            let roster = record.roster.get_or_insert_with(roster);
            record.agreements.enter(roster, ours, request);
        });
    }

    /// `from` is not known to be dead. Both protocols rely on never hearing from one that is.
    pub fn receive(&mut self, from: Peer, context: Context, notice: Notice) {
        let is_spread = self.spread.contains(&context);
        self.change(context, notice.number(), |record, outbox| {
            let Record { roster, agreements, revocation, .. } = record;
            let rank = roster.as_ref().and_then(|roster| roster.rank_of(from));
            match (notice, revocation.as_mut().zip(rank)) {
                (Notice::Revoke(Some(jumps)), Some((it, _))) => it.note_asker(from, jumps),
                (Notice::Revoke(Some(_)), None) if is_spread => outbox.push((from, ALL_COVERED)),
                (Notice::Revoke(_), None) if !is_spread => outbox.push((from, Notice::Absent)),
                (Notice::Covered(len), Some((it, rank))) => it.note_covered(rank, len),
                (Notice::Absent, Some((it, rank))) => it.note_absent(rank),
                (Notice::Revoke(_) | Notice::Covered(_) | Notice::Absent, _) => {}
                // This rank took part in what came before, so only the farewell can have emptied it.
                (Notice::Report(FAREWELL, _) | Notice::Query(FAREWELL), _)
                    if agreements.is_empty() =>
                {
                    outbox.push((from, Notice::Decided(FAREWELL, Decision::default())));
                }
                (Notice::Report(number, tally), _) => {
                    agreements.note_asker(from, number, Some(tally), outbox);
                }
                (Notice::Query(number), _) => agreements.note_asker(from, number, None, outbox),
                (Notice::Decided(number, decision), _) => {
                    agreements.decide(Some(from), number, decision, outbox);
                }
            }
        });
    }

    /// `failed` is every death so far, and the last `news` of them are new.
    pub fn hear(&mut self, failed: &[Peer], news: usize) {
        // The dead may have begun on a communicator that no survivor will ever make.
        self.records.retain(|_, record| {
            record.roster.is_some() || record.agreements.forget(&failed[failed.len() - news..])
        });
        let is_news =
            |record: &mut Record| record.roster.as_mut().is_some_and(|it| it.hear(failed));
        let struck =
            self.records.iter_mut().filter_map(|(&it, record)| is_news(record).then_some(it));
        for context in struck.collect::<Vec<_>>() {
            for number in self.records[&context].agreements.open() {
                self.change(context, Some(number), |_, _| {});
            }
            self.change(context, None, |_, _| {});
        }
    }

    /// `peer` has finalized. It needs no revocation, and has finished with every farewell.
    pub fn note_ended(&mut self, peer: Peer) {
        let rank_in = |record: &Record| record.roster.as_ref()?.rank_of(peer);
        let held = self.records.iter().filter_map(|(&it, record)| Some((it, rank_in(record)?)));
        for (context, rank) in held.collect::<Vec<_>>() {
            self.change(
                context,
                Some(FAREWELL),
                |Record { roster, agreements, revocation, .. }, _| {
                    revocation.iter_mut().for_each(|revocation| revocation.note_absent(rank));
                    if let Some(roster) = roster.as_mut().filter(|_| agreements.is_in_farewell()) {
                        roster.dead.insert(rank);
                    }
                },
            );
        }
    }

    /// This process will enter no more agreements on the communicators that `is_freed` picks.
    pub fn free(&mut self, is_freed: impl Fn(Context, &Roster) -> bool) {
        let freed = self.records.iter().filter(|&(&context, record)| {
            !record.is_freed && record.roster.as_ref().is_some_and(|it| is_freed(context, it))
        });
        for context in freed.map(|(&context, _)| context).collect::<Vec<_>>() {
            self.has_freed_any = true;
            self.change(context, None, |record, _| record.is_freed = true);
        }
    }

    /// True once this process may finalize: its revocations have reached everybody, and no other
    /// job can need a decision from it. The ranks of its own job stay for each other anyway.
    pub fn leave(&mut self, job_size: usize) -> bool {
        self.free(|_, roster| roster.spans_jobs(job_size));
        self.only_answers |= self.records.values().all(|Record { revocation, roster, .. }| {
            revocation.is_none() && !roster.as_ref().is_some_and(|it| it.spans_jobs(job_size))
        });
        self.only_answers
    }

    /// Makes a change, and then takes the steps that it allows in the revocation, in the agreement
    /// with this number, and in the farewell.
    fn change(
        &mut self,
        context: Context,
        number: Option<u64>,
        change: impl FnOnce(&mut Record, &mut Outbox),
    ) {
        let (record, mut outbox) = (self.records.entry(context).or_default(), Outbox::new());
        change(record, &mut outbox);
        let Record { roster, agreements, revocation, is_freed } = record;
        if let Some(roster) = roster.as_ref().filter(|_| !self.only_answers) {
            if revocation.take_if(|it| it.advance(roster, &mut outbox)).is_some() {
                self.spread.insert(context);
            }
            if let Some(number) = number {
                agreements.advance(number, roster, &mut outbox);
            }
            for (request, decision) in agreements.decided.drain(..) {
                self.effects.push_back(Effect::Decide(
                    request,
                    context,
                    conclude(decision, roster),
                ));
            }
            if *is_freed && revocation.is_none() && agreements.enter_farewell(roster) {
                agreements.advance(FAREWELL, roster, &mut outbox);
            }
        }
        if agreements.is_empty() && revocation.is_none() {
            self.records.remove(&context);
        }
        self.effects
            .extend(outbox.into_iter().map(|(to, notice)| Effect::Send(to, context, notice)));
    }
}

fn conclude(decision: Decision, roster: &Roster) -> Agreement {
    let failed = decision.failed.iter().take_while(|&rank| rank < roster.size());
    Agreement {
        flag: decision.flags[roster.target_side()],
        failed: failed.map(|rank| roster.peer(rank)).collect(),
        has_new_failures: decision.has_new_failures,
        is_revoked: decision.is_revoked,
        context: Context(decision.context),
    }
}
