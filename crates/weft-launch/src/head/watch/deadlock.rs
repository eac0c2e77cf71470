//! Decides whether a job can never move again.
//!
//! A rank is *still* if all its threads that may call MPI are asleep in a wait, and all that it has
//! sent has arrived. Every rank is asked twice, the second time after all have answered. If each
//! was still both times with nothing having reached it in between, then there was a moment when all
//! were still and no message was under way, and only a message could have woken any of them.
//!
//! While the job is healthy a single rank is asked: the last one seen to be busy.

use std::collections::{BTreeMap, HashSet};

use weft_pmi::watch::{Activity, Condition};

use super::reply::{Replies, Reply};
use crate::wire::RankId;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    AskAgain,
    AskNow,
    Deadlock,
}

#[derive(Default)]
pub(super) struct Detective {
    witness: Option<RankId>,
    asks_everyone: bool,
    /// The last replies, if they were all still.
    earlier: Option<Replies>,
}

impl Detective {
    /// The rank to ask next, or `None` for all.
    pub fn witness(&mut self, live: impl Iterator<Item = RankId> + Clone) -> Option<RankId> {
        let is_witness = |id: &RankId| Some(*id) == self.witness;
        self.witness = live.clone().find(is_witness).or_else(|| live.clone().next());
        self.witness.filter(|_| !self.asks_everyone)
    }

    pub fn consider(&mut self, replies: &Replies) -> Step {
        let earlier = self.earlier.take();
        let has_moved = |&(id, reply): &(&RankId, &Reply)| match &earlier {
            _ if still(reply).is_none() => true,
            Some(earlier) => !earlier.get(id).is_some_and(|before| has_stayed(before, reply)),
            None => false,
        };
        if let Some((&id, _)) = replies.iter().find(has_moved) {
            (self.witness, self.asks_everyone) = (Some(id), false);
            return Step::AskAgain;
        }
        if earlier.is_none_or(|earlier| earlier.len() != replies.len()) {
            self.earlier = Some(replies.clone());
            return Step::AskAgain;
        }
        if !std::mem::replace(&mut self.asks_everyone, true) {
            return Step::AskNow;
        }
        if is_closed(replies) {
            return Step::Deadlock;
        }
        self.asks_everyone = false;
        Step::AskAgain
    }
}

fn still(reply: &Reply) -> Option<&Condition> {
    match reply {
        Reply::Condition(condition) if condition.stillness.is_some() => Some(condition),
        _ => None,
    }
}

/// The naps show that the rank has had a core and has looked again, so it is not merely slow.
fn has_stayed(before: &Reply, now: &Reply) -> bool {
    let (Some(before), Some(now)) = (still(before), still(now)) else { return false };
    before.activity == now.activity
        && before.stillness.zip(now.stillness).is_some_and(|(then, since)| {
            then.mark == since.mark
                && (now.activity == Activity::Finalizing
                    || since.naps >= then.naps.saturating_add(2))
        })
}

/// Whether nothing but these ranks could end their waits: no other launcher's job, and no
/// `MPI_Finalize` that is about to return.
fn is_closed(replies: &Replies) -> bool {
    let conditions = || replies.values().filter_map(still);
    let mut is_finishing = BTreeMap::new();
    for condition in conditions() {
        *is_finishing.entry(condition.me.job).or_insert(true) &=
            condition.activity == Activity::Finalizing;
    }
    let met: HashSet<_> = conditions().flat_map(|condition| &condition.met_jobs).collect();
    !replies.is_empty()
        && !is_finishing.values().any(|&is_finishing| is_finishing)
        && met.into_iter().all(|job| is_finishing.contains_key(job))
}

#[cfg(test)]
mod tests {
    use weft_pmi::watch::{Party, Stillness};

    use super::*;

    /// The round in which two ranks are found deadlocked, if `change` alters each reply.
    fn verdict(change: impl Fn(u64, &mut Condition)) -> Option<u64> {
        let ranks = [0, 1].map(|rank| RankId { job: 0, rank });
        let mut detective = Detective::default();
        (1..30).find(|&round| {
            let only = detective.witness(ranks.into_iter());
            let reply = |id: RankId| {
                let mut condition = Condition {
                    me: Party { job: 7, rank: id.rank },
                    activity: Activity::Waiting(vec!["MPI_Recv".to_owned()]),
                    operations: Vec::new(),
                    more_operations: 0,
                    stillness: Some(Stillness { mark: 1, naps: 10 * round }),
                    met_jobs: vec![7],
                };
                change(round, &mut condition);
                (id, Reply::Condition(condition))
            };
            let asked = ranks.into_iter().filter(|&id| only.is_none_or(|only| only == id));
            detective.consider(&asked.map(reply).collect()) == Step::Deadlock
        })
    }

    fn when_rank_1(change: impl Fn(u64, &mut Condition)) -> Option<u64> {
        verdict(|round, condition| {
            if condition.me.rank == 1 {
                change(round, condition);
            }
        })
    }

    #[test]
    fn ranks_that_stay_still_are_deadlocked() {
        assert_eq!(verdict(|_, _| {}), Some(4));
        assert_eq!(when_rank_1(|_, rank| rank.activity = Activity::Finalizing), Some(4));
    }

    #[test]
    fn any_doubt_prevents_the_verdict() {
        assert_eq!(when_rank_1(|_, rank| rank.stillness = None), None);
        assert_eq!(when_rank_1(|round, rank| rank.stillness.as_mut().unwrap().mark = round), None);
        assert_eq!(when_rank_1(|_, rank| rank.stillness.as_mut().unwrap().naps = 0), None);
        assert_eq!(when_rank_1(|_, rank| rank.met_jobs.push(8)), None);
        assert_eq!(verdict(|_, rank| rank.activity = Activity::Finalizing), None);
    }
}
