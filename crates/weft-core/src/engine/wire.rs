//! The frames of the message protocols.
//!
//! | Protocol | Frames |
//! |---|---|
//! | short | `SHORT` |
//! | eager | `EAGER`, `MORE`..., and for a synchronous send `DONE` back |
//! | rendezvous, read by the receiver | `OFFER`, `DONE` back |
//! | rendezvous, streamed | `OFFER`, `ACCEPT` back, `STREAM`, `MORE`... |
//!
//! Only control frames come between the `MORE` frames of a message, so they need no header.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::flow_control::Flow;
use super::message::Envelope;
use super::request::Request;

/// An [`Envelope`] and a whole message.
pub const SHORT: u8 = 0;
/// An [`Announcement`] and the start of its message.
pub const EAGER: u8 = 1;
/// The next bytes of the message in progress.
pub const MORE: u8 = 2;
/// An [`Announcement`], and a [`RemoteKey`](weft_transport::RemoteKey) if the data can be read in place.
pub const OFFER: u8 = 3;
/// A [`Stream`] and the start of its message.
pub const STREAM: u8 = 4;
const ACCEPT: u8 = 5;
const DONE: u8 = 6;
const CREDIT: u8 = 7;
const CANCEL: u8 = 8;
const CANCELLED: u8 = 9;
const HOLDING: u8 = 10;
const NOT_HOLDING: u8 = 11;
const DEMAND: u8 = 12;
const CLOSE: u8 = 13;
const KEEP_OPEN: u8 = 14;

pub const SHORT_HEADER: usize = size_of::<Envelope>();

/// Writes the header of a `SHORT` frame, and returns the rest. It goes field by field, because a wide
/// load of narrow stores stalls until every earlier store has landed.
#[inline(always)]
pub fn begin_short(slot: &mut [u8], envelope: Envelope) -> &mut [u8] {
    let (header, rest) = slot.split_at_mut(SHORT_HEADER);
    let (first, second) = short_header(envelope);
    header[..8].copy_from_slice(&first.to_ne_bytes());
    header[8..].copy_from_slice(&second.to_ne_bytes());
    rest
}

/// The bytes of an envelope, as two words.
#[inline(always)]
pub fn short_header(Envelope { context, source, tag }: Envelope) -> (u64, u64) {
    (context.0, zerocopy::transmute!([source, tag]))
}

/// A header before a long payload fills a cache line. The frames then cut the user's buffer at
/// line boundaries, where copying is fastest.
pub const PADDED_HEADER: usize = 64;

pub fn padded(header: impl IntoBytes + Immutable) -> [u8; PADDED_HEADER] {
    let mut line = [0; PADDED_HEADER];
    line[..size_of_val(&header)].copy_from_slice(header.as_bytes());
    line
}

/// Where the payload starts in the `EAGER` frame of a message of `len` bytes.
pub fn eager_header(len: usize) -> usize {
    if len <= PADDED_HEADER { size_of::<Announcement>() } else { PADDED_HEADER }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Announcement {
    pub envelope: Envelope,
    pub len: u64,
    /// The send that waits for an answer, or [`Request::SENT`] if none does.
    pub send: Request,
    pub reserved: u32,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Stream {
    pub receive: Request,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Accept {
    pub send: Request,
    pub receive: Request,
    /// Less than the message's length if the receive's buffer is shorter.
    pub len: u64,
}

const _: () = assert!(size_of::<Envelope>() == 16);

/// A frame with no payload. It may overtake messages.
#[derive(Clone, Copy)]
pub enum Control {
    Accept(Accept),
    /// The receiver needs nothing more from this send.
    Done(Request),
    /// The receiver has let go of eager messages that cost this much.
    Credit(u64),
    Cancel(Request),
    Cancelled(Request),
    /// The sender holds messages of this flow back.
    Holding(Flow),
    NotHolding(Flow),
    /// The receiver may be waiting for one of them.
    Demand(Flow),
    /// The sender, which is of another job, has no more use for the receiver.
    Close,
    KeepOpen,
}

impl Control {
    pub fn encode(&self) -> (u8, &[u8]) {
        match self {
            Control::Accept(accept) => (ACCEPT, accept.as_bytes()),
            Control::Done(send) => (DONE, send.as_bytes()),
            Control::Credit(bytes) => (CREDIT, bytes.as_bytes()),
            Control::Cancel(send) => (CANCEL, send.as_bytes()),
            Control::Cancelled(send) => (CANCELLED, send.as_bytes()),
            Control::Holding(flow) => (HOLDING, flow.as_bytes()),
            Control::NotHolding(flow) => (NOT_HOLDING, flow.as_bytes()),
            Control::Demand(flow) => (DEMAND, flow.as_bytes()),
            Control::Close => (CLOSE, &[]),
            Control::KeepOpen => (KEEP_OPEN, &[]),
        }
    }

    pub fn decode(kind: u8, bytes: &[u8]) -> Option<Control> {
        Some(match kind {
            ACCEPT => Control::Accept(FromBytes::read_from_bytes(bytes).ok()?),
            DONE => Control::Done(FromBytes::read_from_bytes(bytes).ok()?),
            CREDIT => Control::Credit(FromBytes::read_from_bytes(bytes).ok()?),
            CANCEL => Control::Cancel(FromBytes::read_from_bytes(bytes).ok()?),
            CANCELLED => Control::Cancelled(FromBytes::read_from_bytes(bytes).ok()?),
            HOLDING => Control::Holding(FromBytes::read_from_bytes(bytes).ok()?),
            NOT_HOLDING => Control::NotHolding(FromBytes::read_from_bytes(bytes).ok()?),
            DEMAND => Control::Demand(FromBytes::read_from_bytes(bytes).ok()?),
            CLOSE if bytes.is_empty() => Control::Close,
            KEEP_OPEN if bytes.is_empty() => Control::KeepOpen,
            _ => return None,
        })
    }
}
