//! Joins each message's note to the receive that has matched it, and compares their types.
//!
//! Messages with one envelope are matched in the order of their sends (MPI 5.0, section 3.5), and
//! their notes arrive in that order. So the two queues pair off, whatever wildcards there are.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use weft_core::datatype::{Buffer, RetainedBuffer};
use weft_core::process::{Context, Engine, Envelope, Request};

use crate::finding::{Finding, Kind, Party};
use crate::mailbox::Letter;
use crate::report;
use crate::signature::Digest;
use crate::site::SiteId;

/// An envelope.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FlowId {
    context: u64,
    source: i32,
    tag: i32,
}

impl From<Envelope> for FlowId {
    fn from(Envelope { context, source, tag }: Envelope) -> Self {
        Self { context: context.0, source, tag }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Note {
    pub site: SiteId,
    pub digest: Digest,
    /// Set if the sender waits to hear of the match.
    pub hold: Option<u64>,
}

/// A message, as its receiver knows it.
#[derive(Clone, Copy)]
pub struct Sent {
    from: u32,
    tag: i32,
    note: Note,
}

impl Sent {
    fn party(&self, to: u32) -> Party {
        let Self { from, tag, note } = *self;
        Party::new(from, note.site, format!(" of {} to rank {to}, with tag {tag}", note.digest))
    }

    pub fn compare(&self, receive: &Receive, me: u32) {
        let (sent, room) = (self.note.digest, receive.buffer.get());
        let kind = match sent.fits(room.datatype(), room.count()) {
            false if !room.is_empty() => Kind::MessageType,
            _ if sent.bytes > room.len() as u64 => Kind::MessageLength,
            _ => return,
        };
        let receive = Party::new(me, receive.site, format!(" of {}", Digest::of(room)));
        report::queue(Finding::new(kind, [self.party(me), receive]));
    }
}

#[derive(Clone)]
pub struct Receive {
    pub site: SiteId,
    pub buffer: RetainedBuffer,
    pub is_unmatched: Arc<AtomicBool>,
}

impl Receive {
    pub fn new(site: SiteId, buffer: Buffer) -> Self {
        Self { site, buffer: buffer.retain(), is_unmatched: Arc::default() }
    }
}

/// What has matched a message.
pub enum Taker {
    Receive(Receive),
    /// A matched probe, which keeps the note for its receive.
    Probe(SiteId, Arc<OnceLock<Sent>>),
}

/// At least one queue is empty.
#[derive(Default)]
struct Flow {
    notes: VecDeque<Sent>,
    takers: VecDeque<Taker>,
}

#[derive(Default)]
pub struct Matching {
    me: u32,
    /// The entry of a cancelled receive stays until its number is used again.
    posted: HashMap<Request, (Context, Receive)>,
    flows: HashMap<FlowId, Flow>,
    distrusted: HashSet<FlowId>,
    /// Each with the rank that it is for.
    pub replies: Vec<(u32, Letter)>,
}

impl Matching {
    pub fn new(me: u32) -> Self {
        Self { me, ..Self::default() }
    }

    /// The engine must have stayed locked since [`Self::take_matches`], which came before the receive.
    pub fn add_posted(&mut self, request: Request, context: Context, receive: Receive) {
        receive.is_unmatched.store(true, Relaxed);
        self.posted.insert(request, (context, receive));
    }

    pub fn take_matches(&mut self, engine: &mut Engine) {
        for (request, envelope) in engine.take_matches() {
            if let Some((context, receive)) = self.posted.remove(&request)
                && context == envelope.context
            {
                receive.is_unmatched.store(false, Relaxed);
                self.add_taker(envelope.into(), Taker::Receive(receive));
            }
        }
    }

    /// The request is that of a message that a probe has matched.
    pub fn forget(&mut self, request: Request) {
        self.posted.remove(&request);
    }

    pub fn add_taker(&mut self, id: FlowId, taker: Taker) {
        if !self.distrusted.contains(&id) {
            self.flows.entry(id).or_default().takers.push_back(taker);
            self.pair(id);
        }
    }

    pub fn add_note(&mut self, id: FlowId, from: u32, note: Note) {
        let sent = Sent { from, tag: id.tag, note };
        if self.distrusted.contains(&id) {
            return self.reply(sent, None);
        }
        self.flows.entry(id).or_default().notes.push_back(sent);
        self.pair(id);
    }

    /// Gives a flow up, since its notes and its messages may no longer pair off.
    pub fn distrust(&mut self, id: FlowId) {
        self.distrusted.insert(id);
        for sent in self.flows.remove(&id).unwrap_or_default().notes {
            self.reply(sent, None);
        }
    }

    fn pair(&mut self, id: FlowId) {
        let Some(flow) = self.flows.get_mut(&id).filter(|it| !it.takers.is_empty()) else { return };
        let Some(sent) = flow.notes.pop_front() else { return };
        let taker = flow.takers.pop_front().expect("there is one");
        if flow.notes.is_empty() && flow.takers.is_empty() {
            self.flows.remove(&id);
        }
        let site = match taker {
            Taker::Receive(receive) => {
                sent.compare(&receive, self.me);
                receive.site
            }
            Taker::Probe(site, kept) => {
                kept.get_or_init(|| sent);
                site
            }
        };
        self.reply(sent, Some(site));
    }

    fn reply(&mut self, sent: Sent, site: Option<SiteId>) {
        self.replies.extend(sent.note.hold.map(|hold| (sent.from, Letter::Matched(hold, site))));
    }

    /// For the end, when all notes have come. A receive that is still posted may yet get its message.
    pub fn report_unreceived(&self, engine: &Engine) {
        let posted = engine.posted_patterns();
        for (&FlowId { context, source, tag }, flow) in &self.flows {
            let envelope = Envelope { context: Context(context), source, tag };
            let coming = posted.iter().filter(|pattern| pattern.matches(&envelope)).count();
            for sent in flow.notes.iter().skip(coming) {
                report::queue(Finding::new(Kind::MessageLeft, [sent.party(self.me)]));
            }
        }
    }
}
