//! How the members of a team are spread over hosts.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Peer;
use crate::group::Group;
use crate::process::HostMap;

/// The ranks beside one member, and the leaders: the first rank of each host.
pub struct Hosts {
    map: Arc<HostMap>,
    /// In rank order, as are `leaders`.
    pub(super) neighbours: Box<[u32]>,
    pub(super) leaders: Box<[u32]>,
    /// By host, the place of its leader.
    places: HashMap<u64, u32>,
    /// Whether each host's ranks are consecutive, so that host order is rank order.
    pub(super) are_in_order: bool,
}

impl Hosts {
    /// As `rank` sees `group`, which is all of one job. `None` where leaders would gain nothing: on
    /// one host, or with one rank on each.
    pub fn of(group: &Group, rank: usize, map: &Arc<HostMap>) -> Option<Self> {
        let own_host = map.host_of(group.peer(rank));
        let (mut neighbours, mut leaders, mut places) =
            (Vec::new(), Vec::new(), HashMap::default());
        let (mut previous, mut runs) = (None, 0);
        for (host, rank) in group.peers().map(|peer| map.host_of(peer)).zip(0..) {
            if previous.replace(host) != Some(host) {
                runs += 1;
                places.entry(host).or_insert_with(|| {
                    leaders.push(rank);
                    leaders.len() as u32 - 1
                });
            }
            neighbours.extend((host == own_host).then_some(rank));
        }
        (2..group.size()).contains(&leaders.len()).then(|| Self {
            map: map.clone(),
            are_in_order: runs == leaders.len(),
            neighbours: neighbours.into(),
            leaders: leaders.into(),
            places,
        })
    }

    /// The place among the leaders of the one on the host of `member`.
    pub(super) fn leader_place(&self, member: Peer) -> usize {
        self.places[&self.map.host_of(member)] as usize
    }
}

#[cfg(test)]
mod tests {
    use weft_pmi::Mapping;

    use super::*;

    fn hosts(blocks: &str, peers: &[u32], rank: usize) -> Option<Hosts> {
        let map = HostMap::new(Mapping::parse(&format!("(vector,{blocks})")).unwrap(), 1);
        Hosts::of(&peers.iter().copied().map(Peer).collect(), rank, &Arc::new(map))
    }

    #[test]
    fn leaders_are_each_hosts_first_rank_in_the_team() {
        let in_blocks = hosts("(0,1,3),(1,2,1)", &[0, 1, 2, 3, 4], 1).unwrap();
        assert_eq!((&*in_blocks.neighbours, &*in_blocks.leaders), (&[0, 1, 2][..], &[0, 3, 4][..]));
        assert!(in_blocks.are_in_order);

        let dealt = hosts("(0,2,1)", &[5, 4, 3, 2, 0], 3).unwrap();
        assert_eq!((&*dealt.neighbours, &*dealt.leaders), (&[1, 3, 4][..], &[0, 1][..]));
        assert_eq!((dealt.are_in_order, dealt.leader_place(Peer(3))), (false, 0));
    }

    #[test]
    fn one_host_or_one_rank_on_each_has_no_leaders() {
        assert!(hosts("(0,2,4)", &[4, 5, 6], 0).is_none());
        assert!(hosts("(0,2,4)", &[0, 4], 0).is_none());
    }
}
