//! Is told of calls, their results and deaths, and knows nothing of the protocols. It names each
//! process by its rank among all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use weft_core::engine::Context;

/// The one or two groups of a communicator.
pub type Groups = Rc<Vec<Vec<usize>>>;

pub struct Call {
    pub flag: i32,
    pub known_failed: Vec<usize>,
    /// How many of those.
    pub acknowledged: usize,
    pub is_revoked: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Decision {
    pub failed: BTreeSet<usize>,
    pub has_new_failures: bool,
    pub context: Context,
}

pub struct Return {
    pub flag: i32,
    pub decision: Decision,
    pub known_failed: BTreeSet<usize>,
    pub is_revoked: bool,
}

#[derive(Default)]
struct Agreement {
    calls: BTreeMap<usize, Call>,
    returns: BTreeMap<usize, Return>,
}

#[derive(Default)]
pub struct Checker {
    pub dead: BTreeSet<usize>,
    groups: BTreeMap<Context, Groups>,
    agreements: BTreeMap<(Context, usize), Agreement>,
    /// The ranks whose programs have revoked each, or seen it revoked.
    revoked: BTreeMap<Context, BTreeSet<usize>>,
}

impl Checker {
    /// No two processes, dead or alive, may take one context for different groups.
    pub fn made(&mut self, context: Context, groups: Vec<Vec<usize>>) -> Groups {
        let first = self.groups.entry(context).or_insert_with(|| Rc::new(groups.clone()));
        assert_eq!(**first, groups, "same group: {context:?} has two");
        first.clone()
    }

    /// For a shrink, which must keep the order and leave out exactly the failed.
    pub fn shrunk(&mut self, old: Context, decision: &Decision, groups: &[Vec<usize>]) {
        let mut expected = Vec::clone(&self.groups[&old]);
        expected.iter_mut().for_each(|group| group.retain(|it| !decision.failed.contains(it)));
        assert_eq!(groups, expected, "same group: {decision:?} shrinks {old:?} wrongly");
    }

    pub fn called(&mut self, rank: usize, agreement: (Context, usize), call: Call) {
        self.agreements.entry(agreement).or_default().calls.insert(rank, call);
    }

    pub fn returned(&mut self, rank: usize, agreement: (Context, usize), result: Return) {
        let failed = &result.decision.failed;
        assert!(failed.is_subset(&self.dead), "validity: {failed:?} holds the living");
        assert!(failed.is_subset(&result.known_failed), "validity: {rank} cannot ack {failed:?}");
        self.agreements.entry(agreement).or_default().returns.insert(rank, result);
    }

    pub fn saw_revoked(&mut self, rank: usize, context: Context) {
        self.revoked.entry(context).or_default().insert(rank);
    }

    /// The contexts of decisions that died with all who had them.
    pub fn lost_contexts(&self) -> Vec<Context> {
        let mut lost = BTreeSet::from_iter(self.groups.keys().copied());
        for (rank, result) in self.agreements.values().flat_map(|it| &it.returns) {
            if !self.dead.contains(rank) {
                lost.remove(&result.decision.context);
            }
        }
        let decided = self.agreements.values().flat_map(|it| it.returns.values());
        decided.filter_map(|it| lost.take(&it.decision.context)).collect()
    }

    /// At the end. `knows` says whether a survivor has heard that a context is revoked.
    pub fn check(&self, knows: impl Fn(usize, Context) -> bool) {
        for (&name, agreement) in &self.agreements {
            self.check_agreement(name, agreement);
        }
        for (&context, _) in self.revoked.iter().filter(|(_, it)| !it.is_subset(&self.dead)) {
            for &rank in self.groups[&context].iter().flatten() {
                let is_told = self.dead.contains(&rank) || knows(rank, context);
                assert!(is_told, "revocation: that of {context:?} never reaches {rank}");
            }
        }
    }

    fn check_agreement(&self, name: (Context, usize), Agreement { calls, returns }: &Agreement) {
        let is_alive = |rank: &usize| !self.dead.contains(rank);
        let survivors = || returns.iter().filter(|(rank, _)| is_alive(rank));
        let Some((_, Return { decision, .. })) = survivors().next() else { return };
        let (groups, failed) = (&self.groups[&name.0], &decision.failed);
        for (rank, result) in survivors() {
            assert_eq!(&result.decision, decision, "one decision: {name:?} at {rank}");
        }

        let counted = || groups.iter().flatten().filter(|it| !failed.contains(it));
        assert!(counted().all(|it| calls.contains_key(it)), "validity: {name:?} ignores a member");
        let has_acknowledged = |call: &Call| {
            let acknowledged = &call.known_failed[..call.acknowledged];
            acknowledged.iter().filter(|it| failed.contains(it)).count() == failed.len()
        };
        for call in counted().map(|rank| &calls[rank]) {
            let is_named = call.known_failed.iter().all(|it| failed.contains(it));
            assert!(is_named, "validity: {name:?} leaves out a death that a member knew of");
            let is_reported = decision.has_new_failures || has_acknowledged(call);
            assert!(is_reported, "validity: {name:?} hides a failure");
        }
        let is_due = !calls.values().all(has_acknowledged);
        assert!(is_due || !decision.has_new_failures, "validity: {name:?} fails for no reason");
        if counted().any(|rank| calls[rank].is_revoked) {
            assert!(survivors().all(|(_, it)| it.is_revoked), "revocation: {name:?} overtakes it");
        }

        for (own, targets) in groups.iter().zip(groups.iter().rev()) {
            let results = own.iter().filter(|it| is_alive(it)).map(|rank| returns[rank].flag);
            let flags = BTreeSet::from_iter(results);
            assert!(flags.len() <= 1, "one decision: {name:?} has the flags {flags:x?}");
            // The flag of a rank that died in the midst may count or not.
            let and = |counts: &dyn Fn(&usize) -> bool| {
                let calls = targets.iter().filter(|it| counts(it)).filter_map(|it| calls.get(it));
                calls.fold(!0, |all, call| all & call.flag)
            };
            let (least, most) = (and(&|_| true), and(&|it| !failed.contains(it)));
            let is_between = flags.iter().all(|flag| flag & least == least && flag | most == most);
            assert!(is_between, "validity: {name:?} has the flag {flags:x?}");
        }
    }
}
