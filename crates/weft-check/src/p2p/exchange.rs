//! A send and a receive in one call.

use weft_core::comm::Comm;
use weft_core::datatype::Buffer;
use weft_core::p2p::{self as core, Dest, Mode, Source};
use weft_core::process::{Completion, Request};

use super::receive::{self, written_by};
use super::send::{self, Announced, read_by};
use super::{Incoming, Outgoing};
use crate::buffers::Uses;
use crate::matching::Receive;
use crate::process;
use crate::request::Followed;
use crate::site::{SiteId, here};

struct Exchange<'a> {
    site: SiteId,
    outgoing: Outgoing<'a>,
    incoming: Incoming<'a>,
    /// What is sent, if the receive replaces the data.
    copy: Option<Vec<u8>>,
}

impl<'a> Exchange<'a> {
    fn new(outgoing: Outgoing<'a>, incoming: Incoming<'a>) -> Self {
        Self { site: here(), outgoing, incoming, copy: None }
    }

    unsafe fn replacing(data: Buffer<'a>, to: (Dest, i32), from: (Source, Option<i32>)) -> Self {
        Self { copy: Some(data.to_vec()), ..Self::new((data, to.0, to.1), (data, from.0, from.1)) }
    }

    fn uses(&self) -> Uses {
        let read = read_by(self.outgoing).filter(|_| self.copy.is_none());
        Uses::new(self.site, read, written_by(self.incoming)).unaliased()
    }

    fn message(&self, comm: &Comm) -> Option<Announced> {
        Announced::new(comm, self.site, self.outgoing, Mode::Standard)
    }

    fn sent(&self) -> Outgoing<'_> {
        let (data, dest, tag) = self.outgoing;
        (self.copy.as_deref().map_or(data, Buffer::from_bytes), dest, tag)
    }

    unsafe fn run(self, comm: &Comm) -> Completion {
        let _loan = self.uses().lend();
        let finish_send = send::start(comm, self.message(comm), self.sent(), Mode::Standard);
        let receive = receive::start(comm, Receive::new(self.site, self.incoming.0), self.incoming);
        let mut completion = process().requests.wait_internal(receive);
        completion.error = completion.error.or(finish_send.and_then(|finish| finish()).err());
        completion
    }

    unsafe fn start(self, comm: &Comm) -> Request {
        let followed = Followed::new(self.site, self.uses(), self.message(comm));
        let started = followed.run(|| {
            let (data, dest, tag) = self.sent();
            let send = core::isend(comm, data, dest, tag, Mode::Standard)?;
            let receive =
                receive::start(comm, Receive::new(self.site, self.incoming.0), self.incoming);
            Ok(core::join(comm, (send, receive), self.copy.unwrap_or_default()))
        });
        started.expect("only a buffered send can fail to start")
    }
}

#[inline(never)]
pub unsafe fn sendrecv(comm: &Comm, outgoing: Outgoing, incoming: Incoming) -> Completion {
    Exchange::new(outgoing, incoming).run(comm)
}

pub unsafe fn isendrecv(comm: &Comm, outgoing: Outgoing, incoming: Incoming) -> Request {
    Exchange::new(outgoing, incoming).start(comm)
}

pub unsafe fn sendrecv_replace(
    comm: &Comm,
    data: Buffer,
    to: (Dest, i32),
    from: (Source, Option<i32>),
) -> Completion {
    Exchange::replacing(data, to, from).run(comm)
}

pub unsafe fn isendrecv_replace(
    comm: &Comm,
    data: Buffer,
    to: (Dest, i32),
    from: (Source, Option<i32>),
) -> Request {
    Exchange::replacing(data, to, from).start(comm)
}
