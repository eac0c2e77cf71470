//! Making and merging intercommunicators (MPI 5.0, section 7.6).
//!
//! The two leaders exchange descriptions of their groups, and each broadcasts what it got. Within one job a
//! description is a list of ranks. Otherwise it holds each member's contact, and no member returns
//! until all have imported the other group's.

use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use super::Comm;
use super::create::common_context;
use super::setup::Setup;
use crate::group::{Group, PeerRef};
use crate::info::Info;
use crate::process::{Context, Process};
use crate::{Error, ErrorClass, Peer, Result, error};

/// How one leader reaches the other.
pub struct RemoteLeader {
    peer: Peer,
    context: Context,
    tag: Vec<u8>,
    /// For a peer that no group of the caller's holds.
    _peer_ref: Option<PeerRef>,
}

impl RemoteLeader {
    /// A process whose contact this one has imported. Both give the same `tag`, which no other call between
    /// them uses at the time.
    pub fn new(peer_ref: PeerRef, tag: &[u8]) -> Self {
        Self {
            peer: peer_ref.peer(),
            context: Context::JOB,
            tag: tag.to_vec(),
            _peer_ref: Some(peer_ref),
        }
    }

    /// A rank of a communicator that both leaders are in.
    pub fn through(bridge: &Comm, rank: usize, tag: i32) -> Self {
        let (peer, context) = (bridge.team.targets().peer(rank), bridge.team.context());
        Self { peer, context, tag: tag.as_bytes().to_vec(), _peer_ref: None }
    }

    /// `needed` holds only this leader.
    fn setup<'a>(&self, process: &'a Process, needed: &'a Group) -> (Setup<'a>, Peer) {
        (Setup::new(process, self.context, ("leaders", &self.tag), needed), self.peer)
    }
}

/// The start of a description: the context that the sender proposes, and 1 if contacts follow or 0 if
/// ranks do.
type Header = [u64; 2];

impl Comm {
    /// The intercommunicator between this group and another that makes the same call. Only `leader`
    /// calls `remote_leader`; if that fails, the call fails in all of this group.
    pub fn join(
        &self,
        leader: usize,
        remote_leader: impl FnOnce() -> Result<RemoteLeader>,
    ) -> Result<Arc<Comm>> {
        self.require_intra()?;
        let remote_leader = (self.rank() == leader).then(remote_leader).transpose();
        Ok(Arc::new(self.process().progress.block_on(self.join_over(leader, remote_leader))?))
    }

    /// `MPI_Intercomm_create_from_groups`. The leaders are ranks in their groups.
    pub fn from_groups(
        process: &Arc<Process>,
        (local, leader): (&Group, usize),
        (remote, remote_rank): (&Group, usize),
        tag: &[u8],
        info: &Info,
    ) -> Result<Arc<Comm>> {
        let remote_leader = (local.peer(leader) == process.me()).then(|| RemoteLeader {
            peer: remote.peer(remote_rank),
            context: Context::JOB,
            // Longer than any tag of `RemoteLeader::through`.
            tag: [b"groups", tag].concat(),
            _peer_ref: None,
        });
        let ours = match Self::parentless(process, local, "from groups", tag) {
            Ok(ours) => ours,
            // The other leader would wait for this one.
            Err(error) => {
                let needed = Group::from_iter(remote_leader.as_ref().map(|it| it.peer));
                let told = remote_leader.as_ref().map(|it| it.setup(process, &needed));
                return process.progress.block_on(tell_leader(told.as_ref(), Err(error)));
            }
        };
        Ok(process.progress.block_on(ours.join_over(leader, Ok(remote_leader)))?.with_info(info))
    }

    /// One intracommunicator of both groups. The group that says `high` comes second.
    pub fn merge(&self, high: bool) -> Result<Arc<Comm>> {
        let (process, local, remote) = (self.process(), self.team.local(), self.remote_group()?);
        process.progress.block_on(async {
            let exchange = self.team.begin();
            let context = common_context(&self.team, &exchange, process.new_context()).await?;
            let mut ours = u8::from(high);
            exchange.bcast_value(&mut ours, 0).await?;
            let theirs = exchange.swap_vec(&[ours]).await?;
            let name = |group: &Group| process.peers.name_of(group.peer(0));
            let first = (&[ours][..], name(local)) < (&theirs[..], name(remote));
            let group = if first { local.union(remote) } else { remote.union(local) };
            Ok(Arc::new(self.child(context, group, None)))
        })
    }

    async fn join_over(
        &self,
        leader: usize,
        remote_leader: Result<Option<RemoteLeader>>,
    ) -> Result<Comm> {
        let (process, local, exchange) = (self.process(), self.team.local(), self.team.begin());
        let remote_leader = remote_leader.and_then(|remote_leader| match remote_leader {
            Some(RemoteLeader { peer, .. }) if local.contains(peer) => {
                Err(error!(Rank, "remote_leader is a member of the local group"))
            }
            remote_leader => Ok(remote_leader),
        });
        let (ready, remote_leader) = match remote_leader {
            Ok(remote_leader) => (Ok(()), remote_leader),
            Err(error) => (Err(error), None),
        };
        let ready = exchange.agree(ready).await;
        let needed = Group::from_iter(remote_leader.as_ref().map(|it| it.peer));
        let remote_leader = remote_leader.as_ref().map(|it| it.setup(process, &needed));

        // The other leader waits for each exchange, whatever has failed in this group.
        let exchanged = match &remote_leader {
            Some((setup, peer)) => self.exchange_descriptions(setup, *peer, ready).await,
            None => ready.map(|()| Vec::new()),
        };
        let confirming = remote_leader.filter(|_| exchanged.as_deref().is_ok_and(has_contacts));
        let shared = async {
            let mut description = exchange.agree(exchanged).await?;
            exchange.bcast_vec(&mut description, leader).await.map(|()| description)
        };
        let description = match shared.await {
            Ok(description) => description,
            Err(error) => return tell_leader(confirming.as_ref(), Err(error)).await,
        };
        let ([context, _], members) =
            Header::read_from_prefix(&description).map_err(|_| malformed())?;
        let remote = if has_contacts(&description) {
            // It succeeds only once every member of both groups has.
            let imported = exchange.agree(import_contacts(process, members)).await;
            exchange.agree(tell_leader(confirming.as_ref(), imported).await).await?
        } else {
            read_ranks(process, members)?
        };
        if !remote.is_disjoint(local) {
            return Err(error!(Comm, "the local and remote groups have a process in common"));
        }
        Ok(self.child(Context(context), local.clone(), Some(remote)))
    }

    /// The other group's description, with the context that both sides will use.
    async fn exchange_descriptions(
        &self,
        setup: &Setup<'_>,
        peer: Peer,
        ready: Result<()>,
    ) -> Result<Vec<u8>> {
        tell_leader(Some(&(*setup, peer)), ready).await?;
        let (process, local) = (self.process(), self.team.local());
        let is_foreign = |peer: Peer| peer.index() >= process.size();
        let foreign = is_foreign(peer) || local.peers().any(is_foreign);
        let ours: Header = [process.new_context().0, foreign.into()];
        let theirs = setup.exchange(peer, ours.as_bytes()).await?;
        let theirs = Header::read_from_bytes(&theirs).map_err(|_| malformed())?;
        let header: Header = [ours[0].min(theirs[0]), ours[1] | theirs[1]];

        let members = match header[1] {
            0 => Ok(local.peers().flat_map(|peer| peer.0.to_le_bytes()).collect()),
            _ => contacts(process, local),
        };
        // After a failure the other leader gets an empty description, and fails too.
        let theirs = setup.exchange(peer, members.as_deref().unwrap_or_default()).await?;
        members?;
        if theirs.is_empty() {
            return Err(error!(Other, "the remote leader could not describe its group"));
        }
        Ok([header.as_bytes(), &theirs].concat())
    }
}

fn has_contacts(description: &[u8]) -> bool {
    Header::read_from_prefix(description).is_ok_and(|([_, foreign], _)| foreign != 0)
}

/// A leader swaps its `outcome` for the other's, and fails if either has.
async fn tell_leader<T>(
    remote_leader: Option<&(Setup<'_>, Peer)>,
    outcome: Result<T>,
) -> Result<T> {
    let Some((setup, peer)) = remote_leader else { return outcome };
    let ours = outcome.as_ref().err().map(|error| error.class() as u8);
    let theirs = setup.exchange(*peer, ours.as_slice()).await;
    let value = outcome?;
    match theirs?.first() {
        None => Ok(value),
        Some(&class)
            if class == ErrorClass::ProcFailed as u8 || class == ErrorClass::Revoked as u8 =>
        {
            Err(error!(ProcFailed, "a member of the remote group has failed, or has revoked it"))
        }
        Some(_) => Err(error!(Other, "the remote group could not reach this one")),
    }
}

fn read_ranks(process: &Process, bytes: &[u8]) -> Result<Group> {
    let (ranks, []) = bytes.as_chunks() else { return Err(malformed()) };
    let peers = ranks.iter().map(|&rank| Peer(u32::from_le_bytes(rank)));
    peers
        .map(|peer| (peer.index() < process.size()).then_some(peer).ok_or_else(malformed))
        .collect()
}

/// Each member's contact, after its length.
fn contacts(process: &Process, group: &Group) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for peer in group.peers() {
        let contact = process.peers.contact(peer)?;
        bytes.extend((contact.len() as u32).to_le_bytes());
        bytes.extend(contact);
    }
    Ok(bytes)
}

fn import_contacts(process: &Process, mut bytes: &[u8]) -> Result<Group> {
    let mut peer_refs = Vec::new();
    while !bytes.is_empty() {
        let (len, rest) = bytes.split_first_chunk().ok_or_else(malformed)?;
        let contact;
        (contact, bytes) =
            rest.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or_else(malformed)?;
        peer_refs.push(process.peers.import(contact)?);
    }
    Ok(Group::from_peer_refs(peer_refs))
}

fn malformed() -> Error {
    error!(Intern, "the remote leader's description of its group is malformed")
}
