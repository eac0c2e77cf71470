//! Making and merging intercommunicators.

use weft_core::comm::RemoteLeader;

use super::create::{deliver, deliver_with, string_tag};
use crate::prelude::*;

pub fn MPI_Intercomm_create(
    local_comm: Ref<Comm>,
    local_leader: Int,
    peer_comm: Handle<Comm>,
    remote_leader: Int,
    tag: Tag,
    newintercomm: Out<Comm>,
) -> Result<()> {
    let leader = local_leader.below(local_comm.size(), ErrorClass::Rank)?;
    let joined = local_comm.join(leader, || {
        let bridge = peer_comm.get()?;
        let rank = remote_leader.below(bridge.team().targets().size(), ErrorClass::Rank)?;
        Ok(RemoteLeader::through(&bridge, rank, tag.get()?))
    })?;
    deliver(local_comm, Some(joined), &newintercomm)
}

pub fn MPI_Intercomm_create_from_groups(
    local_group: Ref<Group>,
    local_leader: Int,
    remote_group: Ref<Group>,
    remote_leader: Int,
    stringtag: Text,
    info: Option<Ref<Info>>,
    errhandler: Ref<Errhandler>,
    newintercomm: Out<Comm>,
) -> Result<()> {
    let make = || {
        if local_group.is_empty() || remote_group.is_empty() {
            return Ok(None);
        }
        let local = (&*local_group, local_leader.below(local_group.size(), ErrorClass::Rank)?);
        let remote = (&*remote_group, remote_leader.below(remote_group.size(), ErrorClass::Rank)?);
        Comm::from_groups(process()?, local, remote, string_tag(&stringtag)?, &hints(info))
            .map(Some)
    };
    deliver_with(errhandler, make, newintercomm)
}

pub fn MPI_Intercomm_merge(
    intercomm: Ref<Comm>,
    high: bool,
    newintracomm: Out<Comm>,
) -> Result<()> {
    deliver(intercomm, Some(intercomm.merge(high)?), &newintracomm)
}
