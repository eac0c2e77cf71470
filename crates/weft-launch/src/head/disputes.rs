//! Decides who dies when a rank cannot reach another, and the launcher still hears from both. No I/O.
//!
//! A transport does not take a suspicion back, so one of the two must go. If the network is blamed,
//! a whole host goes: the one that is at odds with the most others. That takes the complaints of
//! several hosts, so they are gathered for a while first.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::placement::HostId;
use crate::wire::RankId;

/// Hosts time a path out at slightly different moments.
const HEARING: Duration = Duration::from_secs(3);

pub(crate) struct Dispute {
    /// The accuser and the suspect, each with its host.
    pub parties: [(RankId, HostId); 2],
    pub blames_network: bool,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loser {
    Rank(RankId),
    Host(HostId),
}

#[derive(Default)]
pub(crate) struct Disputes {
    open: Vec<Dispute>,
    due: Option<Instant>,
    /// The hosts that each has been at odds with, also in earlier hearings. So a host that is cut
    /// off does not win against the others one at a time.
    opponents: BTreeMap<HostId, BTreeSet<HostId>>,
}

impl Disputes {
    pub fn add(&mut self, dispute: Dispute, now: Instant) {
        self.open.push(dispute);
        self.due.get_or_insert(now + HEARING);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    /// Who has to die, each with the evidence. A dispute is over if either party has died meanwhile.
    pub fn settle(
        &mut self,
        now: Instant,
        is_alive: impl Fn(RankId) -> bool,
    ) -> Vec<(Loser, String)> {
        if self.due.take_if(|due| *due <= now).is_none() {
            return Vec::new();
        }
        let mut open = std::mem::take(&mut self.open);
        open.retain(|dispute| dispute.parties.iter().all(|&(id, _)| is_alive(id)));
        let hosts = |dispute: &Dispute| dispute.parties.map(|(_, host)| host);
        let is_of_hosts = |it: &Dispute| it.blames_network && hosts(it)[0] != hosts(it)[1];
        for [a, b] in open.iter().filter(|it| is_of_hosts(it)).map(hosts) {
            self.opponents.entry(a).or_default().insert(b);
            self.opponents.entry(b).or_default().insert(a);
        }
        let mut losers = Vec::new();
        // Of equals the later host goes, since the first tends to hold rank 0.
        let standing = |host: &HostId| (self.opponents[host].len(), *host);
        while let Some(host) =
            open.iter().filter(|it| is_of_hosts(it)).flat_map(hosts).max_by_key(standing)
        {
            let settled = open.extract_if(.., |dispute| hosts(dispute).contains(&host));
            losers.extend(settled.last().map(|dispute| (Loser::Host(host), dispute.evidence)));
        }
        while let Some(Dispute { parties: [_, suspect], evidence, .. }) = open.pop() {
            open.retain(|dispute| !dispute.parties.contains(&suspect));
            losers.push((Loser::Rank(suspect.0), evidence));
        }
        losers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rank `n` is on host `n / 10`, and rank 99 is dead.
    fn losers(disputes: &mut Disputes, blames_network: bool, pairs: &[[u32; 2]]) -> Vec<Loser> {
        let now = Instant::now();
        for pair in pairs {
            let parties = pair.map(|rank| (RankId { job: 0, rank }, rank as HostId / 10));
            disputes.add(Dispute { parties, blames_network, evidence: String::new() }, now);
        }
        assert_eq!(disputes.settle(now, |_| true), []);
        Vec::from_iter(disputes.settle(now + HEARING, |id| id.rank != 99).iter().map(|it| it.0))
    }

    #[test]
    fn the_host_that_reaches_nobody_goes_whoever_complains() {
        let of_network = |pairs| losers(&mut Disputes::default(), true, pairs);
        assert_eq!(of_network(&[[0, 10], [1, 20], [2, 30]]), [Loser::Host(0)]);
        assert_eq!(of_network(&[[0, 10], [20, 11], [30, 99]]), [Loser::Host(1)]);
        assert_eq!(of_network(&[[0, 10], [10, 0], [20, 30]]), [Loser::Host(3), Loser::Host(1)]);
    }

    #[test]
    fn an_earlier_dispute_counts() {
        let disputes = &mut Disputes::default();
        assert_eq!(losers(disputes, true, &[[0, 10]]), [Loser::Host(1)]);
        assert_eq!(losers(disputes, true, &[[0, 20]]), [Loser::Host(0)]);
    }

    #[test]
    fn one_of_two_ranks_that_accuse_each_other_stays() {
        let found = losers(&mut Disputes::default(), false, &[[0, 10], [10, 0]]);
        assert_eq!(found, [Loser::Rank(RankId { job: 0, rank: 0 })]);
    }
}
