//! Deadlock detection.
//!
//! A rank is *quiescent* if all its threads that may call MPI are asleep in a wait, and all that it
//! has sent has arrived. Every rank is asked twice, the second time after all have answered. If each
//! was quiescent both times with nothing having reached it in between, then there was a moment when
//! all were quiescent and no message was in flight, and only a message could have woken any of them.
//!
//! While the job is healthy a single rank is asked: the last one seen to be busy.

use std::collections::{BTreeMap, HashSet};

use weft_pmi::watch::{Activity, RankState};

use super::reply::{Replies, Reply};
use crate::wire::RankId;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    AskAgain,
    AskNow,
    /// A deadlock, in which a rank waits for a send that `--check` holds back.
    ReleaseSends,
    Deadlock,
}

#[derive(Default)]
pub(super) struct Detector {
    sample: Option<RankId>,
    asks_everyone: bool,
    /// The last replies, if they were all quiescent.
    earlier: Option<Replies>,
}

impl Detector {
    /// The rank to ask next, or `None` for all.
    pub fn sample(&mut self, live: impl Iterator<Item = RankId> + Clone) -> Option<RankId> {
        let is_sample = |id: &RankId| Some(*id) == self.sample;
        self.sample = live.clone().find(is_sample).or_else(|| live.clone().next());
        self.sample.filter(|_| !self.asks_everyone)
    }

    pub fn consider(&mut self, replies: &Replies) -> Step {
        let earlier = self.earlier.take();
        let has_progressed = |&(id, reply): &(&RankId, &Reply)| match &earlier {
            _ if quiescent(reply).is_none() => true,
            Some(earlier) => !earlier.get(id).is_some_and(|before| is_unchanged(before, reply)),
            None => false,
        };
        if let Some((&id, _)) = replies.iter().find(has_progressed) {
            (self.sample, self.asks_everyone) = (Some(id), false);
            return Step::AskAgain;
        }
        let Some(earlier) = earlier.filter(|earlier| earlier.len() == replies.len()) else {
            self.earlier = Some(replies.clone());
            return Step::AskAgain;
        };
        if !std::mem::replace(&mut self.asks_everyone, true) {
            return Step::AskNow;
        }
        self.asks_everyone = false;
        let polls = |reply| quiescent(reply).map(|state| state.held_polls);
        match is_closed(replies) {
            false => Step::AskAgain,
            true if earlier.values().map(polls).eq(replies.values().map(polls)) => Step::Deadlock,
            true => Step::ReleaseSends,
        }
    }
}

fn quiescent(reply: &Reply) -> Option<&RankState> {
    match reply {
        Reply::RankState(state) if state.quiescence.is_some() => Some(state),
        _ => None,
    }
}

/// The wake-ups show that the rank has had a core and has looked again, so it is not merely slow.
fn is_unchanged(before: &Reply, now: &Reply) -> bool {
    let (Some(before), Some(now)) = (quiescent(before), quiescent(now)) else { return false };
    before.activity == now.activity
        && before.quiescence.zip(now.quiescence).is_some_and(|(then, since)| {
            then.epoch == since.epoch
                && (now.activity == Activity::Finalizing
                    || since.wakeups >= then.wakeups.saturating_add(2))
        })
}

/// Whether nothing but these ranks could end their waits: no other launcher's job, and no
/// `MPI_Finalize` that is about to return.
fn is_closed(replies: &Replies) -> bool {
    let states = || replies.values().filter_map(quiescent);
    let mut is_finishing = BTreeMap::new();
    for state in states() {
        *is_finishing.entry(state.me.job).or_insert(true) &= state.activity == Activity::Finalizing;
    }
    let met: HashSet<_> = states().flat_map(|state| &state.connected_jobs).collect();
    !replies.is_empty()
        && !is_finishing.values().any(|&is_finishing| is_finishing)
        && met.into_iter().all(|job| is_finishing.contains_key(job))
}

#[cfg(test)]
mod tests {
    use weft_pmi::watch::{ProcId, Quiescence};

    use super::*;

    /// The round in which two ranks are found deadlocked, if `change` alters each reply.
    fn verdict(change: impl Fn(u64, &mut RankState)) -> Option<u64> {
        let ranks = [0, 1].map(|rank| RankId { job: 0, rank });
        let mut detector = Detector::default();
        (1..30).find(|&round| {
            let only = detector.sample(ranks.into_iter());
            let reply = |id: RankId| {
                let mut state = RankState {
                    me: ProcId { job: 7, rank: id.rank },
                    activity: Activity::Waiting(vec!["MPI_Recv".to_owned()]),
                    operations: Vec::new(),
                    more_operations: 0,
                    quiescence: Some(Quiescence { epoch: 1, wakeups: 10 * round }),
                    held_polls: 0,
                    connected_jobs: vec![7],
                };
                change(round, &mut state);
                (id, Reply::RankState(state))
            };
            let asked = ranks.into_iter().filter(|&id| only.is_none_or(|only| only == id));
            detector.consider(&asked.map(reply).collect()) == Step::Deadlock
        })
    }

    fn when_rank_1(change: impl Fn(u64, &mut RankState)) -> Option<u64> {
        verdict(|round, state| {
            if state.me.rank == 1 {
                change(round, state);
            }
        })
    }

    #[test]
    fn ranks_that_stay_quiescent_are_deadlocked() {
        assert_eq!(verdict(|_, _| {}), Some(4));
        assert_eq!(when_rank_1(|_, rank| rank.activity = Activity::Finalizing), Some(4));
    }

    #[test]
    fn any_doubt_prevents_the_verdict() {
        assert_eq!(when_rank_1(|_, rank| rank.quiescence = None), None);
        assert_eq!(
            when_rank_1(|round, rank| rank.quiescence.as_mut().unwrap().epoch = round),
            None
        );
        assert_eq!(when_rank_1(|_, rank| rank.quiescence.as_mut().unwrap().wakeups = 0), None);
        assert_eq!(when_rank_1(|round, rank| rank.held_polls = round), None);
        assert_eq!(when_rank_1(|_, rank| rank.connected_jobs.push(8)), None);
        assert_eq!(verdict(|_, rank| rank.activity = Activity::Finalizing), None);
    }
}
