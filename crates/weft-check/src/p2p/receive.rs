//! Receives. Each is registered as it is posted, to be compared with its message's note.

use weft_core::comm::Comm;
use weft_core::datatype::Buffer;
use weft_core::p2p::{self as core, PARTITIONED_LANE, Source};
use weft_core::process::{Completion, Envelope, Pattern, Request};

use super::Incoming;
use crate::buffers::Uses;
use crate::matching::{Receive, Taker};
use crate::request::Followed;
use crate::site::here;
use crate::{is_within_job, process, with_mailbox};

/// `None` if no note will come.
pub(super) fn pattern(comm: &Comm, source: Source, tag: Option<i32>) -> Option<Pattern> {
    core::pattern(comm, source, tag).filter(|_| is_within_job(comm.team()))
}

pub(super) fn written_by((data, source, _): Incoming) -> Option<Buffer> {
    (source != Source::Null).then_some(data)
}

fn followed(receive: &Receive, incoming: Incoming) -> Followed {
    let uses = Uses::of_receive(receive.site, written_by(incoming), &receive.is_unmatched);
    Followed::new(receive.site, uses, None)
}

unsafe fn post(receive: Receive, pattern: Pattern) -> Request {
    with_mailbox(|mailbox, engine| {
        mailbox.matching.take_matches(engine);
        let request = engine.irecv(receive.buffer.get(), pattern);
        mailbox.matching.add_posted(request, pattern.context, receive);
        request
    })
}

pub(super) unsafe fn start(
    comm: &Comm,
    receive: Receive,
    (data, source, tag): Incoming,
) -> Request {
    match pattern(comm, source, tag) {
        Some(pattern) => post(receive, pattern),
        None => core::irecv(comm, data, source, tag),
    }
}

#[inline(never)]
pub unsafe fn recv(comm: &Comm, data: Buffer, source: Source, tag: Option<i32>) -> Completion {
    let (site, incoming) = (here(), (data, source, tag));
    let _loan = Uses::new(site, None, written_by(incoming)).lend();
    process().requests.wait_internal(start(comm, Receive::new(site, data), incoming))
}

#[inline(never)]
pub unsafe fn irecv(comm: &Comm, data: Buffer, source: Source, tag: Option<i32>) -> Request {
    let (receive, incoming) = (Receive::new(here(), data), (data, source, tag));
    followed(&receive, incoming)
        .run(|| Ok(start(comm, receive, incoming)))
        .expect("the call cannot fail")
}

pub unsafe fn recv_init(comm: &Comm, data: Buffer, source: Source, tag: Option<i32>) -> Request {
    let receive = Receive::new(here(), data);
    let followed = followed(&receive, (data, source, tag));
    let inner = match pattern(comm, source, tag) {
        Some(pattern) => comm.persistent(move |_| Ok(post(receive.clone(), pattern))),
        None => core::recv_init(comm, data, source, tag),
    };
    followed.wrap(inner)
}

/// It has no wildcards, so the order of the init calls is that of their matches.
pub unsafe fn precv_init(
    comm: &Comm,
    data: Buffer,
    partitions: usize,
    source: Source,
    tag: i32,
) -> Request {
    let receive = Taker::Receive(Receive::new(here(), data));
    if let Some(Pattern { context, source: Some(source), .. }) = pattern(comm, source, Some(tag)) {
        let envelope = Envelope { context: context.lane(PARTITIONED_LANE), source, tag };
        with_mailbox(|mailbox, _| mailbox.matching.add_taker(envelope.into(), receive));
    }
    core::precv_init(comm, data, partitions, source, tag)
}
