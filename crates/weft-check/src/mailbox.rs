//! The messages between the checkers of a job.
//!
//! They are taken in a progress hook, so a rank answers while its program computes.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use weft_core::Peer;
use weft_core::datatype::Buffer;
use weft_core::process::{
    Context, Engine, Envelope, HookId, Pattern, ProgressHook, Request, SendMode,
};

use crate::hold::Holds;
use crate::matching::{FlowId, Matching, Note};
use crate::site::{self, Site, SiteId};
use crate::window::target::{Batch, Exposures};

const CONTEXT: Context = Context::JOB.lane(3);
/// Room for a path, or for a batch of accesses.
const LONGEST_LETTER: usize = 32 << 10;
/// Claims go up a tree, so that a finding that every rank has does not reach rank 0 from each.
const CHILDREN: u32 = 32;

#[derive(Serialize, Deserialize)]
pub enum Letter {
    /// It goes ahead of each of the program's messages.
    Note(FlowId, Note),
    /// The receive at this site has matched the send whose hold has this number.
    Matched(u64, Option<SiteId>),
    /// A message of this flow may not follow its note.
    Distrust(FlowId),
    Accesses(Batch),
    /// Asks whether the finding with this key is new to the job.
    Claim {
        key: u64,
        is_error: bool,
        asker: u32,
        ticket: u64,
    },
    Locate {
        site: SiteId,
        ticket: u64,
    },
    Answer(u64, Answer),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    First,
    Known,
    Site(Site),
}

pub struct Outbox {
    me: u32,
    /// Those that did not leave at once.
    sending: VecDeque<(Request, Vec<u8>)>,
    pub sent: u64,
}

impl Outbox {
    pub fn send(&mut self, engine: &mut Engine, to: u32, letter: &Letter) {
        while self.sending.pop_front_if(|(send, _)| engine.test(*send).is_some()).is_some() {}
        let bytes = postcard::to_stdvec(letter).expect("letters are plain data");
        let envelope = Envelope { context: CONTEXT, source: self.me as i32, tag: 0 };
        // SAFETY: the bytes are kept until the send has completed, and a mailbox is never dropped.
        let send = unsafe {
            engine.isend(Buffer::from_bytes(&bytes), Peer(to), envelope, SendMode::Nonblocking)
        };
        if send != Request::SENT {
            self.sending.push_back((send, bytes));
        }
        self.sent += 1;
    }
}

pub struct Mailbox {
    pub outbox: Outbox,
    incoming: Vec<u8>,
    receive: Option<Request>,
    pub received: u64,
    pub matching: Matching,
    pub holds: Holds,
    pub exposures: Exposures,
    /// By their tickets.
    pub answers: HashMap<u64, Answer>,
    claimed: HashSet<u64>,
    /// At rank 0, those of the job. After a death, each rank counts its own.
    pub errors: usize,
}

impl Mailbox {
    pub fn new(me: u32) -> Self {
        Self {
            outbox: Outbox { me, sending: VecDeque::new(), sent: 0 },
            incoming: vec![0; LONGEST_LETTER],
            receive: None,
            received: 0,
            matching: Matching::new(me),
            holds: Holds::default(),
            exposures: Exposures::default(),
            answers: HashMap::default(),
            claimed: HashSet::default(),
            errors: 0,
        }
    }

    fn next_letter(&mut self, engine: &mut Engine, id: HookId) -> Option<(u32, Letter)> {
        let receive = *self.receive.get_or_insert_with(|| {
            let pattern = Pattern { context: CONTEXT, source: None, tag: None };
            // SAFETY: the bytes are read only after the receive, and a mailbox is never dropped.
            unsafe { engine.irecv(Buffer::from_bytes_mut(&mut self.incoming), pattern) }
        });
        let status = engine.test_or_poll(receive, id)?.expect("a letter fits");
        (self.receive, self.received) = (None, self.received + 1);
        let letter = postcard::from_bytes(&self.incoming[..status.bytes]);
        Some((status.source as u32, letter.expect("a job has one version of Weft")))
    }

    fn handle(&mut self, engine: &mut Engine, from: u32, letter: Letter) {
        match letter {
            Letter::Note(flow, note) => self.matching.add_note(flow, from, note),
            Letter::Matched(hold, site) => self.holds.handle_match(hold, from, site),
            Letter::Distrust(flow) => self.matching.distrust(flow),
            Letter::Accesses(batch) => self.exposures.add(from, batch),
            Letter::Claim { key, is_error, asker, ticket } => {
                let (to, letter) = match (self.claimed.insert(key), self.outbox.me) {
                    (false, _) => (asker, Letter::Answer(ticket, Answer::Known)),
                    (true, 0) => {
                        self.errors += usize::from(is_error);
                        (asker, Letter::Answer(ticket, Answer::First))
                    }
                    (true, me) => ((me - 1) / CHILDREN, letter),
                };
                self.outbox.send(engine, to, &letter);
            }
            Letter::Locate { site, ticket } => {
                let answer = Answer::Site(site::find(site).unwrap_or_default());
                self.outbox.send(engine, from, &Letter::Answer(ticket, answer));
            }
            Letter::Answer(ticket, answer) => _ = self.answers.insert(ticket, answer),
        }
    }
}

impl ProgressHook for Mailbox {
    fn peers_failed(&mut self, _: &mut Engine, _: HookId) {
        self.holds.end();
    }

    fn revoked(&mut self) {
        self.holds.end();
    }

    fn poll(&mut self, engine: &mut Engine, id: HookId) {
        loop {
            self.matching.take_matches(engine);
            if let Some((to, letter)) = self.matching.replies.pop() {
                self.outbox.send(engine, to, &letter);
            } else if let Some((from, letter)) = self.next_letter(engine, id) {
                self.handle(engine, from, letter);
            } else {
                return;
            }
        }
    }
}
