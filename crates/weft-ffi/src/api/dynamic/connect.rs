//! Ports, and connections between groups that are already running.

use std::os::fd::BorrowedFd;

use weft_core::dynamic;

use super::state::PORTS;
use crate::api::attribute::comm::cache;
use crate::api::comm::create::{deliver, release};
use crate::api::comm::handle::SELF;
use crate::prelude::*;

pub fn MPI_Open_port(info: Handle<Info>, port_name: OutText) -> Result<()> {
    info.optional()?;
    port_name.non_null()?;
    port_name.set(PORTS.open(process()?)?, MPI_MAX_PORT_NAME).map(drop)
}

pub fn MPI_Close_port(port_name: Text) -> Result<()> {
    PORTS.close(port_name.bytes()?)
}

pub fn MPI_Comm_accept(
    port_name: Text,
    info: Handle<Info>,
    root: Int,
    comm: Ref<Comm>,
    newcomm: Out<Comm>,
) -> Result<()> {
    let root = root.below(comm.size(), ErrorClass::Root)?;
    newcomm.set(Id::<Comm>::NULL)?;
    let connected =
        dynamic::accept(&comm, root, &PORTS, || info.optional().and_then(|_| port_name.bytes()))?;
    deliver(comm, Some(connected), &newcomm)
}

pub fn MPI_Comm_connect(
    port_name: Text,
    info: Handle<Info>,
    root: Int,
    comm: Ref<Comm>,
    newcomm: Out<Comm>,
) -> Result<()> {
    let root = root.below(comm.size(), ErrorClass::Root)?;
    newcomm.set(Id::<Comm>::NULL)?;
    let connected =
        dynamic::connect(&comm, root, || Ok((port_name.bytes()?, hints(info.optional()?))))?;
    deliver(comm, Some(connected), &newcomm)
}

pub fn MPI_Comm_join(fd: Int, intercomm: Out<Comm>) -> Result<()> {
    intercomm.set(Id::<Comm>::NULL)?;
    fd.non_negative(ErrorClass::Arg)?;
    // SAFETY: the number is not negative, and the caller keeps the descriptor open for this call.
    let socket = unsafe { BorrowedFd::borrow_raw(fd.int()) };
    let joined = Id::register(dynamic::join(process()?, socket)?)?;
    errhandler::inherit(SELF, joined);
    intercomm.set(joined)
}

/// The handle ends even if the communicator is revoked or has lost a rank.
pub fn MPI_Comm_disconnect(comm: InOut<Comm>) -> Result<(), Failure> {
    let object = comm.freeable()?;
    // A delete callback may still communicate.
    cache(&object).clear()?;
    let outcome = match dynamic::disconnect(&object) {
        Err(error) if !error.class().is_process_fault() => return Err(error.into()),
        outcome => outcome.map_err(|error| Failure::on(object.id(), error)),
    };
    release(comm)?;
    outcome
}
