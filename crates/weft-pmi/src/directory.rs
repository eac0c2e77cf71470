//! How ranks publish their contacts and look up those of others, under each kind of launcher.
//!
//! Weft's launcher gathers them by host. The others store keys and values, so in a large job the
//! first rank of each host gathers its host's, and publishes them in a second fence.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::channel::{Channel, Scope};
use crate::contacts::Contacts;
use crate::error::PmiError;
use crate::layout::Layout;
use crate::mapping::{self, Mapping};
use crate::rank_info::RankInfo;

/// Up to this many ranks, a second fence costs more than it saves.
const SMALL_JOB: u32 = 32;
/// Under PMI, so it does with fewer ranks on a host than this.
const FEW_ON_A_HOST: u32 = 4;
/// Up to this many ranks, PMIx takes all contacts to every host, so that no later look-up depends
/// on another host. That is about 1 MiB.
pub(crate) const MAX_RANKS_COLLECTED: u32 = 16_384;

#[derive(Debug, Default)]
pub(crate) struct Directory {
    is_by_host: bool,
    /// The leaders of the hosts of which one rank's contact has been asked for.
    asked: HashSet<u32>,
    /// By [`Self::owner_of`], once the launcher can no longer be asked.
    kept: HashMap<u32, Contacts>,
}

fn rank_key(rank: u32) -> String {
    format!("weft-{rank}")
}

fn host_key(leader: u32) -> String {
    format!("weft-host-{leader}")
}

impl Directory {
    /// Returns once every rank has published its own, with the contacts that came unasked.
    pub fn publish(
        &mut self,
        channel: &mut Channel,
        info: &mut RankInfo,
        contact: &[u8],
    ) -> Result<Vec<Contacts>, PmiError> {
        if let Some(session) = channel.weft() {
            return session.publish_contact(contact);
        }
        let is_spread = info.local_ranks != Some(info.size);
        let is_large = is_spread && info.size > SMALL_JOB;
        let scope = if is_large { Scope::Host } else { Scope::Job };
        channel.put(&rank_key(info.rank), contact, scope)?;
        first_fence(channel, info, is_spread)?;

        let are_hosts_full = |layout: &Arc<Layout>| layout.hosts() <= info.size / FEW_ON_A_HOST;
        self.is_by_host = is_large
            && (matches!(channel, Channel::Pmix(_))
                || info.layout.as_ref().is_some_and(are_hosts_full));
        if !self.is_by_host {
            return Ok(Vec::new());
        }
        if leader_of(info, info.rank) == info.rank {
            let ranks = info.layout.as_ref().map_or(vec![info.rank], |layout| {
                layout.ranks_on(layout.host_of(info.rank)).collect()
            });
            let get = |rank| Ok((rank, channel.get(rank, &rank_key(rank))?));
            let contacts = ranks.into_iter().map(get).collect::<Result<Vec<_>, PmiError>>()?;
            channel.put(&host_key(info.rank), &Contacts::new(contacts).0, Scope::Job)?;
        }
        channel.fence(info.size <= MAX_RANKS_COLLECTED).map(|()| Vec::new())
    }

    /// Under PMIx, fetches every contact, so that no later look-up needs the launcher.
    pub fn keep_all(&mut self, channel: &mut Channel, info: &RankInfo) -> Result<(), PmiError> {
        for rank in 0..info.size {
            if self.owner_of(info, rank) == rank {
                let contacts = self.look_up(channel, info, rank)?;
                self.kept.insert(rank, contacts);
            }
        }
        Ok(())
    }

    /// The rank under whose key PMIx has the contact of `rank`.
    fn owner_of(&self, info: &RankInfo, rank: u32) -> u32 {
        if self.is_by_host { leader_of(info, rank) } else { rank }
    }

    /// The contact of `rank`, with the others of its host if they come cheaply.
    pub fn look_up(
        &mut self,
        channel: &mut Channel,
        info: &RankInfo,
        rank: u32,
    ) -> Result<Contacts, PmiError> {
        if let Some(session) = channel.weft() {
            return session.look_up_contacts(rank);
        }
        if let Some(contacts) = self.kept.get(&self.owner_of(info, rank)) {
            return Ok(contacts.clone());
        }
        let leader = leader_of(info, rank);
        // PMI takes a round trip for each kilobyte, so a whole host waits for its second rank.
        if self.is_by_host && (matches!(channel, Channel::Pmix(_)) || !self.asked.insert(leader)) {
            return channel.get(leader, &host_key(leader)).map(Contacts);
        }
        Ok(Contacts::new([(rank, channel.get(rank, &rank_key(rank))?)]))
    }
}

fn leader_of(info: &RankInfo, rank: u32) -> u32 {
    info.layout.as_ref().map_or(rank, |layout| layout.rank_on(layout.host_of(rank), 0))
}

/// Under PMIx it also settles the layout. Rank 0 finds that for all, since it may take a call for
/// each rank, and ranks that disagreed would hang in their first collective.
fn first_fence(
    channel: &mut Channel,
    info: &mut RankInfo,
    is_spread: bool,
) -> Result<(), PmiError> {
    let Channel::Pmix(session) = channel else { return channel.fence(true) };
    if is_spread && info.rank == 0 {
        let text = session.find_layout(info.size).map(|layout| layout.mapping().to_string());
        session.put(mapping::KEY, text.unwrap_or("none".to_owned()).as_bytes(), Scope::Job)?;
    }
    session.fence(true)?;
    let text = match is_spread {
        true => String::from_utf8_lossy(&session.get(0, mapping::KEY)?).into_owned(),
        false => format!("(vector,(0,1,{}))", info.size),
    };
    info.layout = Mapping::parse(&text).and_then(|it| Layout::new(&it, info.size)).map(Arc::new);
    Ok(())
}
