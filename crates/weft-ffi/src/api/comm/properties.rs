//! A communicator's groups, name and hints.

use crate::api::group::operations::constant_for;
use crate::prelude::*;

#[inline(always)]
pub fn MPI_Comm_size(comm: Ref<Comm>, size: Out<Int>) -> Result<()> {
    size.set(comm.size())
}

#[inline(always)]
pub fn MPI_Comm_rank(comm: Ref<Comm>, rank: Out<Int>) -> Result<()> {
    rank.set(comm.rank())
}

pub fn MPI_Comm_group(comm: Ref<Comm>, group: Out<Group>) -> Result<()> {
    group.set(comm.team().local().clone())
}

pub fn MPI_Comm_test_inter(comm: Ref<Comm>, flag: Out<bool>) -> Result<()> {
    flag.set(comm.is_inter())
}

pub fn MPI_Comm_remote_size(comm: Ref<Comm>, size: Out<Int>) -> Result<()> {
    size.set(comm.remote_group()?.size())
}

pub fn MPI_Comm_remote_group(comm: Ref<Comm>, group: Out<Group>) -> Result<()> {
    group.set(comm.remote_group()?.clone())
}

pub fn MPI_Comm_compare(comm1: Ref<Comm>, comm2: Ref<Comm>, result: Out<Int>) -> Result<()> {
    result.set(constant_for(comm1.compare(&comm2)))
}

pub fn MPI_Comm_set_name(comm: Ref<Comm>, comm_name: Text) -> Result<()> {
    comm.set_name(comm_name.bytes()?);
    Ok(())
}

pub fn MPI_Comm_get_name(
    comm: Handle<Comm>,
    comm_name: OutText,
    resultlen: Out<Int>,
) -> Result<()> {
    let name = comm.optional()?.map_or_else(|| MPI_COMM_NULL.name.into(), |comm| comm.name());
    resultlen.set(comm_name.set(name, MPI_MAX_OBJECT_NAME)?)
}

pub fn MPI_Comm_set_info(comm: Ref<Comm>, info: Option<Ref<Info>>) -> Result<()> {
    comm.set_info(&hints(info));
    Ok(())
}

pub fn MPI_Comm_get_info(comm: Ref<Comm>, info_used: Out<Info>) -> Result<()> {
    info_used.set(Info::from(comm.info()))
}
