//! The protocols' state: everything but the transport, so that a poll can borrow it.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use smallvec::SmallVec;
use weft_protocol::SendMode;
use weft_transport::{Fault, Memory, Peer, PeerMap, Pieces, RemoteKey, Warning};

use super::channel::{Channel, Foreign, Queues};
use super::credit::{CreditLimits, CreditPool};
use super::held::Flow;
use super::match_log::MatchLog;
use super::matching::{Identified, Posted, Unexpected};
use super::message::Context;
use super::recovery::{Agreement, Notice, Recovery};
use super::request::{Request, Requests, Stage};
use super::teams::Teams;
use super::wire::Control;
use crate::Error;

/// Empty [`Queues`] that are kept, so that a busy peer's cost no allocation.
const SPARE_QUEUES: usize = 32;

/// A message that no receive has taken yet.
pub struct Arrival {
    pub from: Peer,
    pub len: usize,
    /// The send that waits for an answer, or [`Request::SENT`].
    pub send: Request,
    pub body: Body,
}

impl Arrival {
    pub fn held_bytes(&self) -> usize {
        if matches!(self.body, Body::Held(_)) { self.len } else { 0 }
    }
}

/// Names the message of a send that waits for an answer, and so can be cancelled.
pub fn message_id(from: Peer, send: Request) -> u64 {
    u64::from(from.0) << 32 | u64::from(send.index())
}

impl Identified for Arrival {
    fn id(&self) -> Option<u64> {
        match self.body {
            Body::Prefetch(serial) => Some(Body::id_of_prefetch(serial)),
            _ => (self.send != Request::SENT).then(|| message_id(self.from, self.send)),
        }
    }
}

impl Identified for Request {
    fn id(&self) -> Option<u64> {
        Some(self.index().into())
    }
}

pub enum Body {
    Held(SmallVec<[u8; 64]>),
    /// The data is still with the sender, which may be this process.
    Rts(Rts),
    /// The serial number of a [`Prefetch`](super::credit::Prefetch).
    Prefetch(u64),
}

impl Body {
    /// No [`message_id`] has the top bit.
    pub fn id_of_prefetch(serial: u64) -> u64 {
        1 << 63 | serial
    }
}

/// What an RTS allows beside a pipeline. The first fields are those of a
/// [`Rendezvous`](super::request::Rendezvous).
#[derive(Clone, Copy, Default)]
pub struct Rts {
    pub rkey: Option<RemoteKey>,
    pub pieces: Option<Pieces>,
    pub is_cooperative: bool,
    pub may_prefetch: bool,
    /// It has cost its sender credit.
    pub is_paid: bool,
}

/// Work that needs the transport, found while the transport was polling, or waiting for a
/// registration.
#[derive(Clone, Copy)]
pub enum Deferred {
    Get(Request),
    ReadPieces(Request),
    RegisterPieces(Request),
    FinishSend(Request),
    /// A GPU is copying the data to its place.
    FinishReceive(Request),
    AwaitKey(Request, Peer, RemoteKey),
    Notices,
}

/// What passes between the engine and [`Recovery`].
#[derive(Default)]
pub struct Notices {
    /// The parts so far of each peer's next one.
    pub unfinished: HashMap<Peer, Vec<u8>>,
    pub arrived: Vec<(Peer, Context, Notice)>,
    /// Processes of other jobs that have ended.
    pub ended: Vec<Peer>,
    /// Those that the program has yet to take.
    pub agreements: HashMap<Request, Agreement>,
}

/// One piece of a receive in the Get protocol in [pieces](super::get_pieces).
pub struct PieceRead {
    pub into: Memory,
    /// `into` is yet to be registered for this message.
    pub needs_region: bool,
    /// Keeps `into` registered.
    pub local: Option<RemoteKey>,
    pub stage: ReadStage,
}

#[derive(Clone, Copy)]
pub enum ReadStage {
    AwaitingKey,
    /// With the piece's offset under the key.
    Ready(RemoteKey, usize),
    Reading,
    Arrived,
    Released,
    Failed,
}

impl ReadStage {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Arrived | Self::Released | Self::Failed)
    }
}

/// The receiver's state in the [Cooperative](super::cooperative) protocol.
#[derive(Default)]
pub struct Cooperation {
    /// Oldest first. A receive that has ended stays until it comes to the front.
    pub receives: VecDeque<Request>,
    /// A pipeline has moved since the last look.
    pub has_moved: bool,
    pub idle_polls: u32,
    /// The limit of the latest read, or 0 if a pipeline has moved since.
    pub read_bytes: usize,
}

/// Something that the user has to hear of.
pub enum Diagnostic {
    Warning(Warning),
    Fault(Fault),
}

pub struct State {
    pub me: Peer,
    pub limits: CreditLimits,
    pub pool: CreditPool,
    /// Grows whenever something happens that a waiter may be waiting for.
    pub events: u64,
    pub requests: Requests,
    pub posted: Posted<Request>,
    pub unexpected: Unexpected<Arrival>,
    /// The flows whose senders hold messages back, and that we have not demanded.
    pub held_flows: BTreeSet<(Flow, Peer)>,
    pub channels: PeerMap<Box<Channel>>,
    pub channel_count: usize,
    #[expect(clippy::vec_box, reason = "the boxes go back into channels")]
    spare_queues: Vec<Box<Queues>>,
    /// The peers whose channels have something to transmit.
    pub backlog: Vec<Peer>,
    pub deferred: VecDeque<Deferred>,
    pub piece_reads: HashMap<Request, Vec<PieceRead>>,
    pub cooperation: Cooperation,
    pub diagnostics: Vec<Diagnostic>,
    pub unexpected_bytes: usize,
    /// This poll has completed a long receive. The program is about to post the next one, and a
    /// message that is taken from the transport before that must be copied twice.
    pub is_satisfied: bool,
    pub foreign: HashMap<Peer, Foreign>,
    pub is_closing: bool,
    pub has_forgotten: bool,
    pub match_log: Option<Box<MatchLog>>,
    pub teams: Teams,
    pub recovery: Recovery,
    pub notices: Notices,
}

impl State {
    pub fn new(me: Peer, limits: CreditLimits) -> Self {
        Self {
            me,
            limits,
            pool: CreditPool::new(limits.pool),
            events: 0,
            requests: Requests::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            held_flows: BTreeSet::new(),
            channels: PeerMap::default(),
            channel_count: 0,
            spare_queues: Vec::new(),
            backlog: Vec::new(),
            deferred: VecDeque::new(),
            piece_reads: HashMap::default(),
            cooperation: Cooperation::default(),
            diagnostics: Vec::new(),
            unexpected_bytes: 0,
            is_satisfied: false,
            foreign: HashMap::default(),
            is_closing: false,
            has_forgotten: false,
            match_log: None,
            teams: Teams::default(),
            recovery: Recovery::default(),
            notices: Notices::default(),
        }
    }

    pub fn known_channel(&self, peer: Peer) -> Option<&Channel> {
        self.channels.get(peer).map(Box::as_ref)
    }

    #[inline(always)]
    pub fn channel(&mut self, peer: Peer) -> &mut Channel {
        if self.channels.get_mut(peer).is_none() {
            return self.add_channel(peer);
        }
        self.channels.get_mut(peer).expect("it has just been seen")
    }

    #[cold]
    fn add_channel(&mut self, peer: Peer) -> &mut Channel {
        self.channel_count += 1;
        self.channels.slot(peer).insert(Box::new(Channel::new(self.limits.first)))
    }

    #[inline]
    pub fn queues(&mut self, peer: Peer) -> &mut Queues {
        if self.channel(peer).queues.is_none() {
            self.channel(peer).queues = self.spare_queues.pop();
        }
        self.channel(peer).queues.get_or_insert_default()
    }

    /// Takes a channel's queues away if they are empty.
    pub fn retire_queues(&mut self, peer: Peer) {
        if let Some(mut queues) = self.channel(peer).queues.take_if(|queues| queues.is_empty())
            && self.spare_queues.len() < SPARE_QUEUES
        {
            queues.held.demands.clear();
            self.spare_queues.push(queues);
        }
    }

    #[inline(always)]
    pub fn is_closed(&self, context: Context) -> bool {
        self.teams.incidents != 0 && {
            std::hint::cold_path();
            self.teams.is_closed(context)
        }
    }

    #[inline(always)]
    pub fn is_deserted(&self, context: Context) -> bool {
        self.teams.incidents != 0 && self.teams.is_deserted(context)
    }

    pub fn note_error(&mut self, request: Request, error: Error) {
        self.teams.incidents += u64::from(error.class().is_process_fault());
        self.requests[request].completion.error = Some(error);
    }

    /// The channel, if a message of `len` bytes may leave on it now, whole and with no request.
    #[inline(always)]
    pub fn open_for_short(
        &mut self,
        peer: Peer,
        len: usize,
        (context, mode): (Context, SendMode),
    ) -> Option<&mut Channel> {
        if self.is_closed(context) {
            return None;
        }
        let channel = &mut **self.channels.get_mut(peer)?;
        (mode != SendMode::Synchronous
            && len < channel.short_below as usize
            && channel.has_credit_for(len)
            && !channel.is_backlogged)
            .then_some(channel)
    }

    /// The channel, noted as having something to transmit.
    pub fn backlogged(&mut self, peer: Peer) -> &mut Channel {
        if !std::mem::replace(&mut self.channel(peer).is_backlogged, true) {
            self.backlog.push(peer);
        }
        // A sleeping thread has to wake, to ask for a doorbell when there is room.
        self.events += 1;
        self.channel(peer)
    }

    /// Queues a send that has frames to transmit.
    pub fn enqueue(&mut self, peer: Peer, send: Request, stage: Stage) {
        self.backlogged(peer);
        let position = self.queues(peer).sends.push_back(send);
        self.sending(send).queue_as(stage, position);
    }

    pub fn tell(&mut self, peer: Peer, control: Control) {
        self.backlogged(peer);
        self.queues(peer).controls.push_back(control);
    }

    #[inline(always)]
    pub fn complete(&mut self, request: Request) {
        if !self.requests.complete(request) {
            self.deferred.push_back(Deferred::FinishReceive(request));
        }
        self.events += 1;
    }
}
