//! The protocols' state: everything but the transport, so that a poll can borrow it.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use smallvec::SmallVec;
use weft_protocol::SendMode;
use weft_transport::{Fault, Memory, Peer, Pieces, RemoteKey, Warning};

use super::channel::{Channel, Foreign, most_unanswered};
use super::held::Flow;
use super::matching::{Identified, Posted, Unexpected};
use super::request::{Request, Requests, Stage};
use super::wire::Control;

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
        (self.send != Request::SENT).then(|| message_id(self.from, self.send))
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
}

/// What an RTS allows beside a pipeline. The fields are those of a
/// [`Rendezvous`](super::request::Rendezvous).
#[derive(Clone, Copy, Default)]
pub struct Rts {
    pub rkey: Option<RemoteKey>,
    pub pieces: Option<Pieces>,
    pub is_cooperative: bool,
}

/// Work that needs the transport, found while the transport was polling, or waiting for a
/// registration.
#[derive(Clone, Copy)]
pub enum Deferred {
    Get(Request),
    ReadPieces(Request),
    RegisterPieces(Request),
    FinishSend(Request),
    AwaitKey(Request, Peer, RemoteKey),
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
    /// The credit that each sender starts with.
    pub allowance: usize,
    /// A sender holds an RTS back while this many of its sends are unanswered.
    pub most_unanswered: usize,
    /// Grows whenever something happens that a waiter may be waiting for.
    pub events: u64,
    pub requests: Requests,
    pub posted: Posted<Request>,
    pub unexpected: Unexpected<Arrival>,
    /// The flows whose senders hold messages back, and that we have not demanded.
    pub held_flows: BTreeSet<(Flow, Peer)>,
    pub channels: Vec<Option<Box<Channel>>>,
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
}

impl State {
    pub fn new(me: Peer, allowance: usize) -> Self {
        Self {
            me,
            allowance,
            most_unanswered: most_unanswered(allowance),
            events: 0,
            requests: Requests::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            held_flows: BTreeSet::new(),
            channels: Vec::new(),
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
        }
    }

    pub fn known_channel(&self, peer: Peer) -> Option<&Channel> {
        self.channels.get(peer.index())?.as_deref()
    }

    #[inline(always)]
    pub fn channel(&mut self, peer: Peer) -> &mut Channel {
        if !matches!(self.channels.get(peer.index()), Some(Some(_))) {
            return self.add_channel(peer);
        }
        self.channels[peer.index()].as_mut().expect("it has just been seen")
    }

    #[cold]
    fn add_channel(&mut self, peer: Peer) -> &mut Channel {
        if self.channels.len() <= peer.index() {
            self.channels.resize_with(peer.index() + 1, || None);
        }
        let channel = Channel { credit: self.allowance, ..Channel::default() };
        self.channels[peer.index()].insert(Box::new(channel))
    }

    /// The channel, if a message of `len` bytes may leave on it now, whole and with no request.
    #[inline(always)]
    pub fn open_for_short(
        &mut self,
        peer: Peer,
        len: usize,
        mode: SendMode,
    ) -> Option<&mut Channel> {
        let channel = self.channels.get_mut(peer.index())?.as_deref_mut()?;
        (mode != SendMode::Synchronous
            && len < channel.short_below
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
        let position = self.backlogged(peer).sends.push_back(send);
        self.sending(send).queue_as(stage, position);
    }

    pub fn tell(&mut self, peer: Peer, control: Control) {
        self.backlogged(peer).controls.push_back(control);
    }

    #[inline(always)]
    pub fn complete(&mut self, request: Request) {
        self.requests.complete(request);
        self.events += 1;
    }
}
