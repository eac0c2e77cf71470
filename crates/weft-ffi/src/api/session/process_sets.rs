//! The named sets of processes from which a session makes groups.

use weft_core::Peer;

use super::Session;
use crate::prelude::*;

const WORLD: &str = "mpi://WORLD";
const SELF: &str = "mpi://SELF";
const NAMES: [&str; 2] = [WORLD, SELF];

/// Names are URIs, whose scheme and host ignore case.
fn members(name: Text) -> Result<Group> {
    match name.get()? {
        name if name.eq_ignore_ascii_case(WORLD) => Ok(Group::range(Peer(0), process()?.size())),
        name if name.eq_ignore_ascii_case(SELF) => Ok(Group::range(process()?.me(), 1)),
        other => Err(error!(Arg, "{} is \"{other}\", which is not {WORLD} or {SELF}", name.arg)),
    }
}

pub fn MPI_Session_get_num_psets(
    _session: Ref<Session>,
    _info: Option<Ref<Info>>,
    npset_names: Out<Int>,
) -> Result<()> {
    npset_names.set(NAMES.len())
}

pub fn MPI_Session_get_nth_pset(
    _session: Ref<Session>,
    _info: Option<Ref<Info>>,
    n: Int,
    pset_len: InOut<Int>,
    pset_name: OutText,
) -> Result<()> {
    pset_name.set_sized(NAMES[n.below(NAMES.len(), ErrorClass::Arg)?], &pset_len)
}

pub fn MPI_Session_get_pset_info(
    _session: Ref<Session>,
    pset_name: Text,
    info: Out<Info>,
) -> Result<()> {
    let facts = Info::default();
    facts.lock().set("mpi_size", members(pset_name)?.size().to_string());
    info.set(facts)
}

pub fn MPI_Group_from_session_pset(
    session: Ref<Session>,
    pset_name: Text,
    newgroup: Out<Group>,
) -> Result<()> {
    newgroup.set(members(pset_name)?.in_session(Some(session.serial)))
}
