//! Sends. A note with the site and the type signature goes ahead of each.

use std::sync::{Arc, Mutex};

use weft_core::Result;
use weft_core::comm::Comm;
use weft_core::datatype::Buffer;
use weft_core::p2p::{self as core, Dest, Mode, PARTITIONED_LANE};
use weft_core::process::{Envelope, Request};

use super::Outgoing;
use crate::buffers::Uses;
use crate::hold::Hold;
use crate::mailbox::Letter;
use crate::matching::Note;
use crate::request::Followed;
use crate::signature::Digest;
use crate::site::{SiteId, here};
use crate::{is_within_job, lock, process, with_mailbox};

/// Keeps the notes of threads in the order of their messages.
static ORDER: Mutex<()> = Mutex::new(());

/// A message whose receiver is told of it.
pub struct Announced {
    to: u32,
    envelope: Envelope,
    site: SiteId,
    digest: Digest,
    /// Whether the standard lets it wait for its receive, though Weft would not.
    may_be_held: bool,
}

impl Announced {
    pub(super) fn new(
        comm: &Comm,
        site: SiteId,
        (data, dest, tag): Outgoing,
        mode: Mode,
    ) -> Option<Self> {
        let (Dest::Rank(rank), team) = (dest, comm.team()) else { return None };
        is_within_job(team).then(|| Self {
            to: team.targets().peer(rank).0,
            envelope: Envelope { context: team.context(), source: team.rank() as i32, tag },
            site,
            digest: Digest::of(data),
            may_be_held: matches!(mode, Mode::Standard | Mode::Ready),
        })
    }

    /// `start` starts the send itself.
    pub fn send<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<(T, Option<Arc<Hold>>)> {
        let Self { to, envelope, site, digest, may_be_held } = *self;
        let _in_order = lock(&ORDER);
        let hold = with_mailbox(|mailbox, engine| {
            let hold = may_be_held.then(|| mailbox.holds.add(site, envelope.tag)).flatten();
            let note = Note { site, digest, hold: hold.as_ref().map(|it| it.0) };
            mailbox.outbox.send(engine, to, &Letter::Note(envelope.into(), note));
            hold.map(|it| it.1)
        });
        Ok((start().inspect_err(|_| self.distrust())?, hold))
    }

    /// A message may not follow its note.
    pub fn distrust(&self) {
        let letter = Letter::Distrust(self.envelope.into());
        with_mailbox(|mailbox, engine| mailbox.outbox.send(engine, self.to, &letter));
    }
}

pub(super) fn read_by((data, dest, _): Outgoing) -> Option<Buffer> {
    (dest != Dest::Null).then_some(data)
}

fn followed(comm: &Comm, outgoing: Outgoing, mode: Mode) -> Followed {
    let site = here();
    Followed::new(
        site,
        Uses::new(site, read_by(outgoing), None),
        Announced::new(comm, site, outgoing, mode),
    )
}

/// Starts a send that no handle will name, and gives what waits for it.
pub(super) unsafe fn start(
    comm: &Comm,
    message: Option<Announced>,
    (data, dest, tag): Outgoing,
    mode: Mode,
) -> Result<impl FnOnce() -> Result<()> + use<>> {
    let start = || core::isend(comm, data, dest, tag, mode);
    let (send, hold) = match message {
        Some(message) => message.send(start)?,
        None => (start()?, None),
    };
    Ok(move || {
        let sent = process().requests.wait_internal(send).into_result();
        process()
            .progress
            .wait_until(|| hold.as_ref().is_none_or(|it| !it.holds_back()).then_some(()));
        sent.map(drop)
    })
}

#[inline(never)]
pub unsafe fn send(comm: &Comm, data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Result<()> {
    let (site, outgoing) = (here(), (data, dest, tag));
    // A message that has arrived for the same buffer must be seen first.
    process().progress.poll();
    let _loan = Uses::new(site, read_by(outgoing), None).lend_to_send();
    start(comm, Announced::new(comm, site, outgoing, mode), outgoing, mode)?()
}

#[inline(never)]
pub unsafe fn isend(
    comm: &Comm,
    data: Buffer,
    dest: Dest,
    tag: i32,
    mode: Mode,
) -> Result<Request> {
    followed(comm, (data, dest, tag), mode).run(|| core::isend(comm, data, dest, tag, mode))
}

pub unsafe fn send_init(comm: &Comm, data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Request {
    followed(comm, (data, dest, tag), mode).wrap(core::send_init(comm, data, dest, tag, mode))
}

/// The two init calls match once. The program fills the buffer while the request is active.
pub unsafe fn psend_init(
    comm: &Comm,
    data: Buffer,
    partitions: usize,
    dest: Dest,
    tag: i32,
) -> Request {
    let init = || core::psend_init(comm, data, partitions, dest, tag);
    let Some(mut message) = Announced::new(comm, here(), (data, dest, tag), Mode::Buffered) else {
        return init();
    };
    message.envelope.context = message.envelope.context.lane(PARTITIONED_LANE);
    message.send(|| Ok(init())).expect("the call cannot fail").0
}
