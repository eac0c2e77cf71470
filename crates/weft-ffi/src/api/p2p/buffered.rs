//! Memory for buffered sends, attached to the process, a communicator or a session (MPI 5.0,
//! section 3.6).

use weft_core::datatype::Memory;
use weft_core::p2p;
use weft_core::process::{BufferOwner, SendMemory};

pub use crate::api::session::Session;
use crate::prelude::*;

fn attach(owner: BufferOwner, buffer: Pointer, size: Count) -> Result<()> {
    let memory = if buffer.is(MPI_BUFFER_AUTOMATIC) {
        SendMemory::Automatic
    } else {
        let len = size.non_negative(ErrorClass::Arg)?;
        if buffer.address.is_null() && len > 0 {
            return Err(error!(Buffer, "buffer is a null pointer, but size is {len}"));
        }
        SendMemory::User(Memory::classify(buffer.address.cast(), len))
    };
    // SAFETY: the program leaves the memory to MPI until it is detached.
    unsafe { process()?.buffers.attach(owner, memory) }
}

/// With nothing attached this gives null and zero, which libraries rely on to save and restore the
/// program's buffer.
fn detach(owner: BufferOwner, buffer_addr: OutPointer, size: Out<Count>) -> Result<()> {
    buffer_addr.non_null()?;
    let (address, len) = match process()?.buffers.detach(owner) {
        Some(SendMemory::User(memory)) => (memory.addr(), memory.len()),
        Some(SendMemory::Automatic) => (MPI_BUFFER_AUTOMATIC.value(size.arg.abi) as usize, 0),
        None => (0, 0),
    };
    buffer_addr.set(address as *mut u8)?;
    size.set_or_undefined(len)
}

fn flush(owner: BufferOwner) -> Result<()> {
    process().map(|process| p2p::flush_buffer(process, owner))
}

fn iflush(owner: BufferOwner, request: Out<Request>) -> Result<()> {
    request.set(p2p::iflush_buffer(process()?, owner))
}

fn owner_of(comm: &Comm) -> BufferOwner {
    BufferOwner::Comm(comm.team().context())
}

pub fn MPI_Buffer_attach(buffer: Pointer, size: Count) -> Result<()> {
    attach(BufferOwner::Process, buffer, size)
}

pub fn MPI_Buffer_detach(buffer_addr: OutPointer, size: Out<Count>) -> Result<()> {
    detach(BufferOwner::Process, buffer_addr, size)
}

pub fn MPI_Buffer_flush() -> Result<()> {
    flush(BufferOwner::Process)
}

pub fn MPI_Buffer_iflush(request: Out<Request>) -> Result<()> {
    iflush(BufferOwner::Process, request)
}

pub fn MPI_Comm_attach_buffer(comm: Ref<Comm>, buffer: Pointer, size: Count) -> Result<()> {
    attach(owner_of(&comm), buffer, size)
}

pub fn MPI_Comm_detach_buffer(
    comm: Ref<Comm>,
    buffer_addr: OutPointer,
    size: Out<Count>,
) -> Result<()> {
    detach(owner_of(&comm), buffer_addr, size)
}

pub fn MPI_Comm_flush_buffer(comm: Ref<Comm>) -> Result<()> {
    flush(owner_of(&comm))
}

pub fn MPI_Comm_iflush_buffer(comm: Ref<Comm>, request: Out<Request>) -> Result<()> {
    iflush(owner_of(&comm), request)
}

pub fn MPI_Session_attach_buffer(
    session: Ref<Session>,
    buffer: Pointer,
    size: Count,
) -> Result<()> {
    attach(session.buffer_owner(), buffer, size)
}

pub fn MPI_Session_detach_buffer(
    session: Ref<Session>,
    buffer_addr: OutPointer,
    size: Out<Count>,
) -> Result<()> {
    detach(session.buffer_owner(), buffer_addr, size)
}

pub fn MPI_Session_flush_buffer(session: Ref<Session>) -> Result<()> {
    flush(session.buffer_owner())
}

pub fn MPI_Session_iflush_buffer(session: Ref<Session>, request: Out<Request>) -> Result<()> {
    iflush(session.buffer_owner(), request)
}
