//! Sends: blocking, nonblocking and persistent, each in four modes.

use weft_check::p2p::{self, Dest, Mode};
use weft_core::datatype::Buffer;

use super::rank::dest_in;
use crate::prelude::*;

/// The arguments that every send has, checked.
struct Outgoing<'a> {
    comm: Ref<Comm>,
    data: Buffer<'a>,
    dest: Dest,
    tag: i32,
}

impl<'a> Outgoing<'a> {
    #[inline(always)]
    fn new(
        buf: SendBuffer,
        count: Count,
        datatype: &'a Handle<Datatype>,
        dest: Int,
        tag: Tag,
        comm: Ref<Comm>,
    ) -> Result<Self> {
        Ok(Self {
            comm,
            data: buf.of(count, datatype)?,
            dest: dest_in(&comm, dest)?,
            tag: tag.get()?,
        })
    }

    #[inline(always)]
    fn send(self, mode: Mode) -> Result<()> {
        // SAFETY: the program keeps the buffer valid during the call.
        unsafe { p2p::send(&self.comm, self.data, self.dest, self.tag, mode) }
    }

    #[inline(always)]
    fn start(self, mode: Mode, request: Out<Request>) -> Result<()> {
        // SAFETY: the program leaves the buffer alone until the request completes.
        request.set(unsafe { p2p::isend(&self.comm, self.data, self.dest, self.tag, mode) }?)
    }

    fn prepare(self, mode: Mode, request: Out<Request>) -> Result<()> {
        // SAFETY: the program leaves the buffer alone while the request is active.
        request.set(unsafe { p2p::send_init(&self.comm, self.data, self.dest, self.tag, mode) })
    }
}

#[inline(always)]
pub fn MPI_Send(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.send(Mode::Standard)
}

pub fn MPI_Ssend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.send(Mode::Synchronous)
}

pub fn MPI_Bsend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.send(Mode::Buffered)
}

pub fn MPI_Rsend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.send(Mode::Ready)
}

#[inline(always)]
pub fn MPI_Isend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.start(Mode::Standard, request)
}

pub fn MPI_Issend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.start(Mode::Synchronous, request)
}

pub fn MPI_Ibsend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.start(Mode::Buffered, request)
}

pub fn MPI_Irsend(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.start(Mode::Ready, request)
}

pub fn MPI_Send_init(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.prepare(Mode::Standard, request)
}

pub fn MPI_Ssend_init(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.prepare(Mode::Synchronous, request)
}

pub fn MPI_Bsend_init(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.prepare(Mode::Buffered, request)
}

pub fn MPI_Rsend_init(
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing::new(buf, count, &datatype, dest, tag, comm)?.prepare(Mode::Ready, request)
}
