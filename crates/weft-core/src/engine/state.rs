//! The protocols' state: everything but the transport, so that a poll can borrow it.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use smallvec::SmallVec;
use weft_transport::{Fault, Peer, RemoteKey, Warning};

use super::flow_control::{ENVELOPE_COST, Flow, Held, most_offers};
use super::foreign::Foreign;
use super::matching::{Identified, Posted, Unexpected};
use super::message::{Envelope, SendMode};
use super::request::{Request, Requests, Stage};
use super::send_queue::SendQueue;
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
    Offered(Option<RemoteKey>),
}

/// A message whose `MORE` frames are on their way.
pub enum Incoming {
    /// Its receive is known. Bytes past the end of that buffer are dropped.
    Matched { receive: Request, send: Request, arrived: usize, len: usize, is_eager: bool },
    /// It joins the unexpected queue when it is whole. Nothing can overtake it meanwhile.
    Unmatched { envelope: Envelope, send: Request, bytes: Vec<u8>, len: usize },
}

/// What this process keeps for one peer that it has spoken to.
#[derive(Default)]
pub struct Channel {
    /// Messages shorter than this fit one frame. Zero until the first send has looked.
    pub short_below: usize,
    /// The bytes of eager messages that the peer will still hold for us.
    pub credit: usize,
    /// Those that we have let go of, and not yet told the peer about.
    pub owed: usize,
    /// Sends with frames to transmit, oldest first.
    pub sends: SendQueue,
    /// Sends that wait for the peer's answer.
    pub unanswered: usize,
    pub held: Held,
    pub controls: VecDeque<Control>,
    pub is_backlogged: bool,
    pub incoming: Option<Incoming>,
    /// The peer's messages that a matched probe has taken, and no receive yet.
    pub claimed: usize,
    pub bytes_sent: u64,
}

impl Channel {
    #[inline(always)]
    pub fn has_credit_for(&self, len: usize) -> bool {
        len + ENVELOPE_COST <= self.credit
    }

    /// Accounts for an eager message of `len` bytes.
    #[inline(always)]
    pub fn charge(&mut self, len: usize) {
        self.credit -= len + ENVELOPE_COST;
        self.bytes_sent += len as u64;
    }
}

/// Work that needs the transport, found while the transport was polling.
pub enum Deferred {
    Read { receive: Request, rkey: RemoteKey },
    FinishSend(Request),
}

/// Something that the user has to hear of.
pub enum Notice {
    Warning(Warning),
    Fault(Fault),
}

pub struct State {
    pub me: Peer,
    /// The credit that each sender starts with.
    pub allowance: usize,
    /// A sender holds offers back while this many of its sends are unanswered.
    pub most_offers: usize,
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
    pub notices: Vec<Notice>,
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
            most_offers: most_offers(allowance),
            events: 0,
            requests: Requests::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            held_flows: BTreeSet::new(),
            channels: Vec::new(),
            backlog: Vec::new(),
            deferred: VecDeque::new(),
            notices: Vec::new(),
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
        // A sleeping thread has to wake, to ask for a call when there is room.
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
