//! Probes, and matched probes with their receives.

use std::sync::Mutex;

use weft_check::p2p::{self, Probed};
use weft_core::p2p::Probed::NoProcess;

use super::outcome::report;
use super::rank::source_in;
use crate::prelude::*;

pub fn MPI_Probe(source: Int, tag: Tag, comm: Ref<Comm>, status: OutStatus) -> Result<()> {
    status.set(&p2p::probe(&comm, source_in(&comm, source)?, tag.or_any()?)?);
    Ok(())
}

pub fn MPI_Iprobe(
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    flag: Out<bool>,
    status: OutStatus,
) -> Result<()> {
    let found = p2p::iprobe(&comm, source_in(&comm, source)?, tag.or_any()?)?;
    flag.set(found.inspect(|found| status.set(found)).is_some())
}

/// The object of an `MPI_Message`, until a receive takes it.
pub struct Matched(Mutex<Option<Probed>>);

handle_kind!(Matched, Message);

fn hand_over(probed: Probed, message: Out<Matched>, status: OutStatus) -> Result<()> {
    status.set(&probed.claimed.status());
    match probed.claimed {
        NoProcess => message.set(MPI_MESSAGE_NO_PROC),
        _ => message.set(Matched(Mutex::new(Some(probed)))),
    }
}

fn take_back(message: InOut<Matched>) -> Result<Probed> {
    let handle = message.get();
    if handle.is(MPI_MESSAGE_NO_PROC) {
        return message.set(MPI_MESSAGE_NULL).map(|()| NoProcess.into());
    }
    let probed = message.free()?.0.lock().unwrap().take();
    probed.ok_or_else(|| handle.invalid("which has been received already"))
}

pub fn MPI_Mprobe(
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    message: Out<Matched>,
    status: OutStatus,
) -> Result<()> {
    hand_over(p2p::mprobe(&comm, source_in(&comm, source)?, tag.or_any()?)?, message, status)
}

pub fn MPI_Improbe(
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    flag: Out<bool>,
    message: Out<Matched>,
    status: OutStatus,
) -> Result<()> {
    let found = p2p::improbe(&comm, source_in(&comm, source)?, tag.or_any()?)?;
    flag.set(found.is_some())?;
    match found {
        Some(probed) => hand_over(probed, message, status),
        None => message.set(MPI_MESSAGE_NULL),
    }
}

pub fn MPI_Mrecv(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    message: InOut<Matched>,
    status: OutStatus,
) -> Result<(), Failure> {
    let (process, data) = (process()?, buf.of(count, &datatype)?);
    // SAFETY: the program keeps the buffer valid during the call.
    report(unsafe { p2p::mrecv(process, data, take_back(message)?) }, &status)
}

pub fn MPI_Imrecv(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    message: InOut<Matched>,
    request: Out<Request>,
) -> Result<()> {
    let (process, data) = (process()?, buf.of(count, &datatype)?);
    // SAFETY: the program leaves the buffer alone until the request completes.
    request.set(unsafe { p2p::imrecv(process, data, take_back(message)?) })
}
