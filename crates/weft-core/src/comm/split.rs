//! Partitioning a communicator by colour or by shared hardware (MPI 5.0, section 7.4.2).

use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Comm;
use super::hints::RESOURCE_TYPE;
use super::partition::find_members;
use crate::group::{Group, Run};
use crate::hardware::{RESOURCES, Resource};
use crate::info::Info;
use crate::mutex::lock;
use crate::process::Context;
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    Shared,
    HardwareGuided,
    HardwareUnguided,
    ResourceGuided,
}

/// A host or a job, and a number within it.
type Colour = (u64, u32);

/// No colour has this number.
const NO_COLOUR: Colour = (0, u32::MAX);

/// What each member of a small communicator, or of an intercommunicator, tells all the others.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Choice {
    /// The new communicator's, should this member come first in it.
    context: u64,
    scope: u64,
    number: u32,
    key: i32,
}

impl Comm {
    pub fn split(&self, colour: Option<u32>, key: i32) -> Result<Option<Arc<Comm>>> {
        let split = self.partition(colour.map(|colour| (0, colour)), key);
        Ok(self.process().progress.block_on(split)?.map(Arc::new))
    }

    pub fn split_type(
        &self,
        kind: Option<SplitType>,
        key: i32,
        info: &Info,
    ) -> Result<Option<Arc<Comm>>> {
        let process = self.process();
        // A member that opts out cannot know the others' type, so every type takes this step.
        let dividing = self.first_dividing_resource(kind == Some(SplitType::HardwareUnguided));
        let dividing = process.progress.block_on(dividing)?;
        let resource = match kind {
            Some(SplitType::Shared) => Some(Resource::Machine),
            Some(SplitType::HardwareUnguided) => dividing,
            Some(_) => info.get(RESOURCE_TYPE).and_then(Resource::named),
            None => None,
        };
        let colour = match resource {
            Some(resource) => self.colour_of(resource),
            None if kind == Some(SplitType::ResourceGuided) => self.process_set_colour(info),
            None => None,
        };
        Ok(process.progress.block_on(self.partition(colour, key))?.map(|comm| {
            lock(&comm.hints).resource = resource.map(Resource::name);
            comm.with_info(info)
        }))
    }

    /// The processes of an intracommunicator that can share memory with this one, in their order.
    pub(crate) async fn split_by_host(&self) -> Result<Comm> {
        let host = self.partition(self.colour_of(Resource::Machine), 0).await?;
        host.ok_or_else(|| error!(Intern, "a split by host left this process out"))
    }

    fn colour_of(&self, resource: Resource) -> Option<Colour> {
        Some((self.process().locality.host_id, resource.instance()?))
    }

    /// Process sets are named within a session, so other communicators have none.
    fn process_set_colour(&self, info: &Info) -> Option<Colour> {
        let me = self.process().peers.name_of(self.process().me());
        match info.get("mpi_pset_name").filter(|_| self.session().is_some())? {
            "mpi://WORLD" => Some((me.job, 0)),
            "mpi://SELF" => Some((me.job, me.rank as u32)),
            _ => None,
        }
    }

    /// The largest kind of hardware of which the voters do not all share one instance.
    async fn first_dividing_resource(&self, vote: bool) -> Result<Option<Resource>> {
        // For each kind: the bits that some voter's colour has set, then those that some has clear.
        type Bits = [[u64; 4]; RESOURCES.len()];
        fn merge(a: Bits, b: Bits) -> Bits {
            std::array::from_fn(|kind| std::array::from_fn(|word| a[kind][word] | b[kind][word]))
        }
        let mut bits = Bits::default();
        if vote {
            bits = RESOURCES.map(|resource| {
                let (host, number) = self.colour_of(resource).unwrap_or(NO_COLOUR);
                [host, number.into(), !host, !u64::from(number)]
            });
        }
        let exchange = self.team.begin();
        bits = exchange.allreduce_value(bits, merge).await?;
        if self.is_inter() {
            bits = exchange.swap_vec(&[bits]).await?.into_iter().fold(bits, merge);
        }
        let differs = |seen: &[u64; 4]| seen[0] & seen[2] != 0 || seen[1] & seen[3] != 0;
        Ok(bits.iter().position(differs).map(|kind| RESOURCES[kind]))
    }

    async fn partition(&self, colour: Option<Colour>, key: i32) -> Result<Option<Comm>> {
        let exchange = self.team.begin();
        if !exchange.is_small() && !self.is_inter() {
            let (all, colour) = (self.team.local(), colour.map(|it| [it.0, it.1.into()]));
            let found = find_members(&exchange, (colour, key), || self.process().new_context());
            return Ok(found.await?.map(|(context, runs)| {
                let ranks = runs.into_iter().flat_map(Run::iter);
                self.child(context, all.derive(ranks.map(|rank| all.peer(rank as usize))), None)
            }));
        }
        let (scope, number) = colour.unwrap_or(NO_COLOUR);
        let choice = Choice { context: self.process().new_context().0, scope, number, key };
        let ours = exchange.allgather_value(choice).await?;
        let theirs = if self.is_inter() { exchange.swap_vec(&ours).await? } else { Vec::new() };

        let Some(colour) = colour else { return Ok(None) };
        let Some((local, context)) = select(self.team.local(), &ours, colour)? else {
            return Ok(None);
        };
        Ok(match self.team.remote() {
            None => Some(self.child(Context(context), local, None)),
            Some(remote) => select(remote, &theirs, colour)?.map(|(remote, their_context)| {
                self.child(Context(context.min(their_context)), local, Some(remote))
            }),
        })
    }
}

/// The members of one colour, by key and then by old rank, and the first one's context.
fn select(group: &Group, choices: &[Choice], colour: Colour) -> Result<Option<(Group, u64)>> {
    if choices.len() != group.size() {
        return Err(error!(Intern, "{} colours came from {} ranks", choices.len(), group.size()));
    }
    let mut members: Vec<_> = (choices.iter().zip(group.peers()))
        .filter(|(choice, _)| (choice.scope, choice.number) == colour)
        .collect();
    members.sort_by_key(|(choice, _)| choice.key);
    let group = group.derive(members.iter().map(|&(_, peer)| peer));
    Ok(members.first().map(|(first, _)| (group, first.context)))
}
