//! Matched probes, which take a message's note with it.

use std::sync::{Arc, OnceLock};

use weft_core::Result;
use weft_core::comm::Comm;
use weft_core::datatype::Buffer;
use weft_core::p2p::{self as core, Source};
use weft_core::process::{Completion, Envelope, Pattern, Process, Request, Status};

use super::receive::pattern;
use crate::buffers::Uses;
use crate::matching::{Receive, Sent, Taker};
use crate::request::Followed;
use crate::site::here;
use crate::{is_on, me, with_mailbox};

pub struct Probed {
    pub claimed: core::Probed,
    note: Option<Arc<OnceLock<Sent>>>,
}

impl From<core::Probed> for Probed {
    fn from(claimed: core::Probed) -> Self {
        Self { claimed, note: None }
    }
}

fn checked_pattern(comm: &Comm, source: Source, tag: Option<i32>) -> Option<Pattern> {
    is_on().then(|| pattern(comm, source, tag)).flatten()
}

/// `None` if another thread has been quicker.
fn claim(pattern: Pattern) -> Option<Probed> {
    let (site, note) = (here(), Arc::<OnceLock<Sent>>::default());
    with_mailbox(|mailbox, engine| {
        mailbox.matching.take_matches(engine);
        let message = engine.claim(&pattern)?;
        let Status { source, tag, .. } = message.status();
        let envelope = Envelope { context: pattern.context, source, tag };
        mailbox.matching.add_taker(envelope.into(), Taker::Probe(site, note.clone()));
        Some(Probed { claimed: core::Probed::Message(message), note: Some(note) })
    })
}

pub fn improbe(comm: &Comm, source: Source, tag: Option<i32>) -> Result<Option<Probed>> {
    Ok(match checked_pattern(comm, source, tag) {
        Some(pattern) => core::iprobe(comm, source, tag)?.and_then(|_| claim(pattern)),
        None => core::improbe(comm, source, tag)?.map(Probed::from),
    })
}

pub fn mprobe(comm: &Comm, source: Source, tag: Option<i32>) -> Result<Probed> {
    let Some(pattern) = checked_pattern(comm, source, tag) else {
        return core::mprobe(comm, source, tag).map(Probed::from);
    };
    loop {
        core::probe(comm, source, tag)?;
        if let Some(probed) = claim(pattern) {
            return Ok(probed);
        }
    }
}

pub unsafe fn imrecv(process: &Process, data: Buffer, probed: Probed) -> Request {
    let (message, note) = match probed {
        Probed { claimed: core::Probed::Message(message), note: Some(note) } => (message, note),
        Probed { claimed, .. } => return core::imrecv(process, data, claimed),
    };
    let receive = Receive::new(here(), data);
    note.get().into_iter().for_each(|sent| sent.compare(&receive, me()));
    let followed = Followed::new(receive.site, Uses::new(receive.site, None, [data]), None);
    let started = followed.run(|| {
        Ok(with_mailbox(|mailbox, engine| {
            mailbox.matching.take_matches(engine);
            let request = engine.receive_claimed(data, message);
            mailbox.matching.forget(request);
            request
        }))
    });
    started.expect("the call cannot fail")
}

pub unsafe fn mrecv(process: &Process, data: Buffer, probed: Probed) -> Completion {
    process.requests.wait(imrecv(process, data, probed)).expect("the request is new").0
}
