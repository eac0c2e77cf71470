//! Probes, and matched probes with their receives (MPI 5.0, section 3.8).

use super::receive::{Source, pattern};
use crate::Result;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::process::{Completion, Context, Engine, Message, Process, Request, Status};

/// What a matched probe has claimed.
pub enum Probed {
    Message(Message),
    /// `MPI_MESSAGE_NO_PROC`.
    NoProcess,
}

impl Probed {
    pub fn status(&self) -> Status {
        match self {
            Probed::Message(message) => message.status(),
            Probed::NoProcess => Status::PROC_NULL,
        }
    }
}

pub fn iprobe(comm: &Comm, source: Source, tag: Option<i32>) -> Result<Option<Status>> {
    let Some(pattern) = pattern(comm, source, tag) else { return Ok(Some(Status::PROC_NULL)) };
    comm.process().messages.test_probe(&pattern, Engine::probe)
}

pub fn probe(comm: &Comm, source: Source, tag: Option<i32>) -> Result<Status> {
    let Some(pattern) = pattern(comm, source, tag) else { return Ok(Status::PROC_NULL) };
    comm.process().messages.wait_for_probe(pattern, Engine::probe)
}

pub fn improbe(comm: &Comm, source: Source, tag: Option<i32>) -> Result<Option<Probed>> {
    let Some(pattern) = pattern(comm, source, tag) else { return Ok(Some(Probed::NoProcess)) };
    Ok(comm.process().messages.test_probe(&pattern, Engine::claim)?.map(Probed::Message))
}

pub fn mprobe(comm: &Comm, source: Source, tag: Option<i32>) -> Result<Probed> {
    let Some(pattern) = pattern(comm, source, tag) else { return Ok(Probed::NoProcess) };
    comm.process().messages.wait_for_probe(pattern, Engine::claim).map(Probed::Message)
}

/// # Safety
/// `data` stays valid for writes, and untouched, until the request completes.
pub unsafe fn imrecv(process: &Process, data: Buffer, probed: Probed) -> Request {
    match probed {
        Probed::Message(message) => {
            // SAFETY: the request returned is this receive's, so `data` outlives the receive.
            process.progress.with_engine(|engine| unsafe { engine.receive_claimed(data, message) })
        }
        Probed::NoProcess => process.requests.completed(Context::SELF, Ok(Status::PROC_NULL)),
    }
}

/// # Safety
/// `data` is valid for writes.
pub unsafe fn mrecv(process: &Process, data: Buffer, probed: Probed) -> Completion {
    // SAFETY: the receive ends before this call does.
    process.requests.wait_internal(unsafe { imrecv(process, data, probed) })
}
