//! Which host each rank runs on.

use std::collections::HashMap;

use crate::hosts::HostList;
use crate::locality::ThisHost;
use crate::request::Numbering;

/// The number of a host, the same for all jobs of one launch.
pub(crate) type HostId = usize;

/// Every host that has been named. All names of the local host share one number.
#[derive(Debug)]
pub(crate) struct HostTable {
    this_host: ThisHost,
    names: Vec<String>,
    ids: HashMap<String, HostId>,
    /// Every name stands for this host.
    pub is_all_local: bool,
}

impl HostTable {
    pub const LOCAL: HostId = 0;

    pub fn new() -> Self {
        let this_host = ThisHost::new();
        Self {
            names: vec![this_host.name().to_owned()],
            this_host,
            ids: HashMap::new(),
            is_all_local: false,
        }
    }

    pub fn name(&self, host: HostId) -> &str {
        &self.names[host]
    }

    pub fn is_only_this_host(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn id(&mut self, name: &str) -> HostId {
        if self.is_all_local || self.this_host.is_called(name) {
            return Self::LOCAL;
        }
        *self.ids.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }
}

/// Assigns slots, and oversubscribes from the start when all are taken.
#[derive(Clone, Debug)]
pub(crate) struct Slots {
    hosts: Vec<(HostId, u32)>,
    /// Each rank goes to the next host that has room. Otherwise each host is filled in turn.
    is_round_robin: bool,
    current: usize,
    /// Slots taken on the current host, or for round robin, the rounds that are complete.
    taken: u32,
    /// Slots taken on all hosts.
    pub used: u32,
}

impl Slots {
    /// `each` may replace the number of slots that `list` gives a host. With 0 the host is left out.
    pub fn new(
        list: &HostList,
        each: impl Fn(HostId) -> Option<u32>,
        is_round_robin: bool,
        host_table: &mut HostTable,
    ) -> Self {
        let entry = |(name, slots): &(String, u32)| {
            let host = host_table.id(name);
            (host, each(host).unwrap_or(*slots))
        };
        let mut hosts = Vec::from_iter(list.entries().iter().map(entry));
        let is_as_written = !is_round_robin
            && hosts.iter().all(|&(host, _)| each(host).is_none_or(|slots| slots == 0));
        if is_as_written && list.mentions().count() > hosts.len() {
            let mention = |(name, slots)| {
                let host = host_table.id(name);
                (host, each(host).unwrap_or(slots))
            };
            hosts = list.mentions().map(mention).collect();
        }
        hosts.retain(|&(_, slots)| slots > 0);
        Self { hosts, is_round_robin, current: 0, taken: 0, used: 0 }
    }

    pub fn count(&self) -> u32 {
        self.hosts.iter().fold(0, |sum, &(_, slots)| sum.saturating_add(slots))
    }

    /// Leaves `host` out from now on.
    pub fn remove(&mut self, host: HostId) {
        let is_removed = |entry: &(HostId, u32)| entry.0 == host;
        if self.hosts.get(self.current).is_some_and(is_removed) && !self.is_round_robin {
            self.taken = 0;
        }
        self.current -= self.hosts[..self.current].iter().filter(|it| is_removed(it)).count();
        self.hosts.retain(|entry| !is_removed(entry));
        if self.current >= self.hosts.len() && !self.is_round_robin {
            self.current = 0;
        }
    }

    pub fn take(&mut self) -> HostId {
        self.used = self.used.saturating_add(1);
        if self.is_round_robin {
            return self.take_round_robin();
        }
        if self.taken >= self.hosts[self.current].1 {
            (self.current, self.taken) = ((self.current + 1) % self.hosts.len(), 0);
        }
        self.taken += 1;
        self.hosts[self.current].0
    }

    fn take_round_robin(&mut self) -> HostId {
        loop {
            let rest = &self.hosts[self.current..];
            if let Some(skipped) = rest.iter().position(|&(_, slots)| slots > self.taken) {
                self.current += skipped + 1;
                return rest[skipped].0;
            }
            let are_all_full = self.current == 0;
            (self.current, self.taken) = (0, if are_all_full { 0 } else { self.taken + 1 });
        }
    }
}

/// Puts the hosts of the ranks in another order. Each keeps its number of ranks.
pub(crate) fn renumber(hosts: Vec<HostId>, numbering: Numbering) -> Vec<HostId> {
    let mut seen = HashMap::new();
    let key = |host| {
        let next_place = seen.len();
        let (place, turn) = seen.entry(host).or_insert((next_place, 0));
        *turn += 1;
        (if numbering == Numbering::RoundRobin { *turn } else { 0 }, *place, host)
    };
    let mut keyed: Vec<_> = hosts.into_iter().map(key).collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(_, _, host)| host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(list: &str, each: Option<u32>, ranks: usize) -> Vec<HostId> {
        let mut slots =
            Slots::new(&HostList::parse(list).unwrap(), |_| each, false, &mut HostTable::new());
        (0..ranks).map(|_| slots.take()).collect()
    }

    #[test]
    fn hosts_fill_in_turn_and_then_again() {
        assert_eq!(map("a.test:2,b.test", None, 5), [1, 1, 2, 1, 1]);
        assert_eq!(map("a.test,b.test:9", Some(2), 5), [1, 1, 2, 2, 1]);
    }

    #[test]
    fn a_host_that_is_named_again_later_is_filled_again_later() {
        assert_eq!(map("a.test,b.test,a.test,b.test", None, 5), [1, 2, 1, 2, 1]);
        assert_eq!(map("a.test:2,b.test,a.test,a.test", None, 7), [1, 1, 2, 1, 1, 1, 1]);
        assert_eq!(map("a.test,b.test,a.test", Some(2), 5), [1, 1, 2, 2, 1]);
    }

    #[test]
    fn round_robin_passes_over_full_hosts() {
        let list = HostList::parse("a.test:3,b.test,c.test:2").unwrap();
        let mut slots = Slots::new(&list, |_| None, true, &mut HostTable::new());
        assert_eq!([(); 8].map(|()| slots.take()), [1, 2, 3, 1, 3, 1, 1, 2]);
    }

    #[test]
    fn a_removed_host_gets_no_more_ranks() {
        let after_removing = |host| {
            let list = HostList::parse("a.test:2,b.test:2,c.test:2").unwrap();
            let mut slots = Slots::new(&list, |_| None, false, &mut HostTable::new());
            assert_eq!([(); 3].map(|()| slots.take()), [1, 1, 2]);
            slots.remove(host);
            [(); 4].map(|()| slots.take())
        };
        assert_eq!([1, 2, 3].map(after_removing), [[2, 3, 3, 2], [3, 3, 1, 1], [2, 1, 1, 2]]);
    }

    #[test]
    fn the_local_host_is_one_host_under_all_its_names() {
        assert_eq!(map("localhost,a.test,127.0.0.1,::1", None, 4), [0, 1, 0, 0]);
    }
}
