//! Communicators made from a whole communicator or from a group (MPI 5.0, section 7.4.2).

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::Comm;
use super::setup::Setup;
use crate::collective::{Exchange, Team};
use crate::group::Group;
use crate::info::Info;
use crate::process::{Context, Process};
use crate::{Result, error};

impl Comm {
    /// The same groups and topology, with the hints in `info`. The caller copies the attributes,
    /// since their callbacks need the binding's names for both communicators.
    pub fn dup(&self, info: &Info) -> Result<Arc<Comm>> {
        let (duplicate, ready) = self.idup(info);
        self.process().progress.block_on(ready).map(|()| duplicate)
    }

    /// The duplicate exists at once, but can communicate only when the future has ended. The call
    /// takes its place among this communicator's collective calls now, not when first polled.
    pub fn idup(
        &self,
        info: &Info,
    ) -> (Arc<Comm>, impl Future<Output = Result<()>> + Send + use<>) {
        let offer = self.process().new_context();
        let child = self.child(offer, self.team.local().clone(), self.team.remote().cloned());
        let duplicate = Comm { topology: self.topology.clone(), ..child }.with_info(info);
        let (reservation, team) = (self.team.reserve(), duplicate.shared_team());
        let ready = async move {
            team.set_context(common_context(&team, &reservation.exchange(), offer).await?);
            Ok(())
        };
        (duplicate, ready)
    }

    /// Members of an intracommunicator may name different groups, if those are disjoint.
    pub fn create(&self, group: &Group) -> Result<Option<Arc<Comm>>> {
        self.check_subgroup(group)?;
        let created = match self.team.remote() {
            Some(remote) => self.process().progress.block_on(self.create_inter(group, remote))?,
            None => self.subgroup(group.clone())?,
        };
        Ok(created.map(Arc::new))
    }

    /// Only the members of `group` take part. Calls in different threads need different tags.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Arc<Comm>>> {
        self.require_intra()?;
        self.check_subgroup(group)?;
        let setup =
            Setup::of_group(self.process(), self.team.context(), ("group", tag.as_bytes()), group);
        let Some(rank) = group.rank_of(self.process().me()) else { return Ok(None) };
        let context = self.process().progress.block_on(setup.common_context(group, rank))?;
        Ok(Some(Arc::new(self.child(context, group.clone(), None))))
    }

    /// Like [`Comm::create_group`], with no parent.
    pub fn from_group(
        process: &Arc<Process>,
        group: &Group,
        tag: &[u8],
        info: &Info,
    ) -> Result<Option<Arc<Comm>>> {
        if group.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self::parentless(process, group, "from group", tag)?.with_info(info)))
    }

    pub(super) fn parentless(
        process: &Arc<Process>,
        group: &Group,
        purpose: &str,
        tag: &[u8],
    ) -> Result<Comm> {
        let rank = group
            .rank_of(process.me())
            .ok_or_else(|| error!(Group, "the group does not hold the calling process"))?;
        let setup = Setup::of_group(process, Context::JOB, (purpose, tag), group);
        let context = process.progress.block_on(setup.common_context(group, rank))?;
        let team = Team::new(process.clone(), context, group.clone());
        Ok(Comm::new(team))
    }

    /// For a collective call in which each member already knows its new group.
    pub(super) fn subgroup(&self, group: Group) -> Result<Option<Comm>> {
        self.process().progress.block_on(async {
            self.team.begin().barrier().await?;
            let Some(rank) = group.rank_of(self.process().me()) else { return Ok(None) };
            let (context, all) = (self.team.context(), self.team.local());
            let setup = Setup::new(self.process(), context, ("create", &[]), all);
            let context = setup.bcast_context(&group, rank).await?;
            Ok(Some(self.child(context, group, None)))
        })
    }

    async fn create_inter(&self, group: &Group, remote: &Group) -> Result<Option<Comm>> {
        let exchange = self.team.begin();
        let context = common_context(&self.team, &exchange, self.process().new_context()).await?;
        let ranks = group.peers().filter_map(|peer| self.team.local().rank_of(peer));
        let ranks: Vec<i32> = ranks.map(|rank| rank as i32).collect();
        let remote = remote.include(&exchange.swap_vec(&ranks).await?)?;
        let included = group.contains(self.process().me()) && !remote.is_empty();
        Ok(included.then(|| self.child(context, group.clone(), Some(remote))))
    }

    fn check_subgroup(&self, group: &Group) -> Result<()> {
        match group.peers().position(|peer| !self.team.local().contains(peer)) {
            Some(rank) => Err(error!(Group, "rank {rank} of group is not in the communicator")),
            None => Ok(()),
        }
    }
}

/// One member's `offer`, which no member of either group learns before all have made theirs.
pub(super) async fn common_context(
    team: &Team,
    exchange: &Exchange<'_>,
    offer: Context,
) -> Result<Context> {
    let mut context = exchange.allreduce_value(offer.0, u64::min).await?;
    if team.remote().is_some() {
        context = exchange.swap_vec(&[context]).await?.into_iter().fold(context, u64::min);
    }
    Ok(Context(context))
}
