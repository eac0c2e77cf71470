//! What the protocols keep for each peer.

use std::collections::VecDeque;

use super::credit::{CreditLimits, ENVELOPE_COST};
use super::held::Held;
use super::message::Envelope;
use super::request::Request;
use super::send_queue::SendQueue;
use super::wire::Control;
use crate::group::PeerRef;

/// Credit goes back to its sender in batches of one part in this many.
const BATCHES: usize = 4;

/// An eager message whose `MORE` frames are on their way.
pub enum Incoming {
    /// Its receive is known. Bytes past the end of that buffer are dropped.
    Matched { receive: Request, send: Request, arrived: usize, len: usize },
    /// It joins the unexpected queue when it is whole. Nothing can overtake it meanwhile.
    Unmatched { envelope: Envelope, send: Request, bytes: Vec<u8>, len: usize },
}

/// What is under way with one peer.
#[derive(Default)]
pub struct Queues {
    /// Sends with frames to transmit, oldest first.
    pub sends: SendQueue,
    pub held: Held,
    pub controls: VecDeque<Control>,
    /// What is left to transmit of each.
    pub notices: VecDeque<Vec<u8>>,
    pub incoming: Option<Incoming>,
}

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
            && self.held.is_empty()
            && self.controls.is_empty()
            && self.notices.is_empty()
            && self.incoming.is_none()
    }
}

/// What this process keeps for one peer that it has spoken to.
#[derive(Default)]
pub struct Channel {
    /// Messages shorter than this fit one frame. Zero until the first send has looked.
    pub short_below: u32,
    /// The bytes of eager messages that the peer will still hold for us.
    pub credit: usize,
    /// Those that we have let go of, and not yet told the peer about.
    pub owed: usize,
    /// We tell it once they are more than this.
    pub batch: u32,
    /// What the peer has [lent](super::lending) us.
    pub borrowed: usize,
    /// Sends that wait for the peer's answer.
    pub unanswered: u32,
    /// The peer's messages that a matched probe has taken, and no receive yet.
    pub claimed: u32,
    pub bytes_sent: u64,
    /// `None` while they are empty, as they are for most peers.
    pub queues: Option<Box<Queues>>,
    pub is_backlogged: bool,
    /// Sends that have lacked credit since the last recall.
    pub starved: u8,
    pub has_requested: bool,
    pub is_recalled: bool,
    pub has_failed: bool,
    /// Those that we have sent while the peer had no loan.
    pub credit_frames: u8,
}

const _: () = assert!(size_of::<Channel>() <= 64, "a rank may have thousands");

impl Channel {
    pub fn new(credit: usize) -> Self {
        let mut channel = Self { credit, ..Self::default() };
        channel.set_batch(credit);
        channel
    }

    /// For a peer that has `credit` in all.
    pub fn set_batch(&mut self, credit: usize) {
        self.batch = u32::try_from(credit / BATCHES).unwrap_or(u32::MAX);
    }

    #[inline]
    pub fn held(&self) -> Option<&Held> {
        self.queues.as_ref().map(|queues| &queues.held).filter(|held| !held.is_empty())
    }

    #[inline]
    pub fn has_held(&self) -> bool {
        self.held().is_some()
    }

    pub fn must_pay_for_rts(&self, limits: &CreditLimits) -> bool {
        limits.may_borrow && self.unanswered as usize >= limits.free_envelopes
    }

    pub fn has_room_for_rts(&self, limits: &CreditLimits) -> bool {
        (self.unanswered as usize) < limits.most_envelopes
            && (!self.must_pay_for_rts(limits) || self.has_credit_for(0))
    }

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

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Closing {
    #[default]
    Open,
    /// The peer has asked, and we have refused. It may end at any time.
    Kept,
    /// We have sent `Close`, and wait for the answer.
    Asked,
    /// The peer will ask when it is ready.
    Refused,
    /// Both have sent `Close`.
    Agreed,
}

/// What is kept beside the channel for a process of [another job](super::foreign).
#[derive(Default)]
pub struct Foreign {
    /// `None` if the peer has spoken to this process, which has not met it.
    pub peer_ref: Option<PeerRef>,
    pub stage: Closing,
}
