//! What the protocols keep for each peer.

use std::collections::VecDeque;

use super::held::Held;
use super::message::Envelope;
use super::request::Request;
use super::send_queue::SendQueue;
use super::wire::Control;
use crate::group::PeerRef;

/// The memory that a waiting message takes beside its payload, in the queue and in its index.
pub const ENVELOPE_COST: usize = 256;

/// One part in this many of a sender's share is for RTS frames.
const PARTS: usize = 8;

/// The credit of a sender that may take up `share` bytes at each receiver.
pub fn allowance_of(share: usize) -> usize {
    share - share / PARTS
}

pub fn most_unanswered(allowance: usize) -> usize {
    (allowance / (PARTS - 1) / ENVELOPE_COST).max(1)
}

/// An eager message whose `MORE` frames are on their way.
pub enum Incoming {
    /// Its receive is known. Bytes past the end of that buffer are dropped.
    Matched { receive: Request, send: Request, arrived: usize, len: usize },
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
