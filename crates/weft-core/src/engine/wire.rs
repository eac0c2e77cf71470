//! The frames of the message protocols.
//!
//! | Protocol | Frames |
//! |---|---|
//! | Short | `SHORT` |
//! | Eager | `EAGER`, `MORE`..., and for a synchronous send `FIN` back |
//! | Get | `RTS`, `FIN` back |
//! | Get in pieces | `RTS`, `KEY_REQUEST` back, `KEY`..., `RELEASE`... back, `FIN` back |
//! | Pipeline | `RTS`, `CTS` back, `DATA`... |
//! | Cooperative | `RTS`, `CTS` back, `DATA`... until `FIN` comes back |
//!
//! Only control frames come between the `MORE` frames of a message, so they need no header.

use weft_protocol::SHORT_HEADER;
use weft_transport::{FRAME_HEADER, Frame, RemoteKey};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::held::Flow;
use super::message::{Context, Envelope};
use super::request::Request;

/// An [`Envelope`] and a whole message.
pub const SHORT: u8 = 0;
/// A [`Header`] and the start of its message.
pub const EAGER: u8 = 1;
/// The next bytes of the eager message in progress.
pub const MORE: u8 = 2;
/// A [`Header`], [`Pieces`](weft_transport::Pieces) if its flags say so, and a [`RemoteKey`] if the
/// whole message can be read in place.
pub const RTS: u8 = 3;
/// A [`DataHeader`] and the next bytes of its message.
pub const DATA: u8 = 4;
const CTS: u8 = 5;
const FIN: u8 = 6;
const CREDIT: u8 = 7;
const CANCEL: u8 = 8;
const CANCELLED: u8 = 9;
const HOLDING: u8 = 10;
const NOT_HOLDING: u8 = 11;
const DEMAND: u8 = 12;
const CLOSE: u8 = 13;
const KEEP_OPEN: u8 = 14;
const KEY_REQUEST: u8 = 15;
const KEY: u8 = 16;
const RELEASE: u8 = 17;
const CREDIT_REQUEST: u8 = 18;
const GRANT: u8 = 19;
const RECALL: u8 = 20;
const RETURN: u8 = 21;
const ABANDON: u8 = 22;
/// A [notice](super::notices), or the last part of one.
pub const NOTICE: u8 = 23;
pub const NOTICE_PART: u8 = 24;

const _: () = assert!(size_of::<Envelope>() == SHORT_HEADER);

/// A `SHORT` frame.
pub struct Short<P>(pub Envelope, pub P);

impl<P: Frame> Frame for Short<P> {
    #[inline(always)]
    fn size(&self) -> usize {
        SHORT_HEADER + self.1.size()
    }

    /// It goes field by field, because a wide load of narrow stores stalls until every earlier
    /// store has landed.
    #[inline(always)]
    fn write(&self, slot: &mut [u8]) {
        let Short(Envelope { context, source, tag }, payload) = self;
        let (header, rest) = slot.split_at_mut(SHORT_HEADER);
        let second: u64 = zerocopy::transmute!([*source, *tag]);
        header[..8].copy_from_slice(&context.0.to_ne_bytes());
        header[8..].copy_from_slice(&second.to_ne_bytes());
        payload.write(rest);
    }

    #[inline(always)]
    fn parts(&self) -> Option<[&[u8]; 2]> {
        Some([self.0.as_bytes(), self.1.parts()?[1]])
    }
}

/// The envelope and the data of a frame, if it is a well-formed `SHORT`.
#[inline(always)]
pub fn read_short(kind: u8, bytes: &[u8]) -> Option<(Envelope, &[u8])> {
    if kind == SHORT { Envelope::read_from_prefix(bytes).ok() } else { None }
}

/// Any other frame that has a header and a payload.
pub struct Headed<'a, P>(pub &'a [u8], pub P);

impl<P: Frame> Frame for Headed<'_, P> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.0.len() + self.1.size()
    }

    #[inline(always)]
    fn write(&self, slot: &mut [u8]) {
        let (header, rest) = slot.split_at_mut(self.0.len());
        header.copy_from_slice(self.0);
        self.1.write(rest);
    }

    #[inline(always)]
    fn parts(&self) -> Option<[&[u8]; 2]> {
        Some([self.0, self.1.parts()?[1]])
    }
}

pub fn padded(header: impl IntoBytes + Immutable) -> [u8; FRAME_HEADER] {
    let mut line = [0; FRAME_HEADER];
    line[..size_of_val(&header)].copy_from_slice(header.as_bytes());
    line
}

/// Where the payload starts in the `EAGER` frame of a message of `len` bytes.
pub fn eager_header(len: usize) -> usize {
    if len <= FRAME_HEADER { size_of::<Header>() } else { FRAME_HEADER }
}

/// A bit of [`Header::flags`]: the sender pipelines until it gets `FIN`.
pub const COOPERATIVE: u32 = 1;
/// Another: registering memory for this one message beats copying it.
pub const IN_PIECES: u32 = 2;
/// Another: the message would be eager in a job of two, so it is worth [fetching](super::prefetch).
pub const PREFETCH: u32 = 4;
/// Another: this RTS has cost as much credit as an empty message.
pub const PAID: u32 = 8;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub envelope: Envelope,
    pub len: u64,
    /// The send that waits for an answer, or [`Request::SENT`] if none does.
    pub send: Request,
    pub flags: u32,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct DataHeader {
    pub send: Request,
    pub receive: Request,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Cts {
    pub send: Request,
    /// [`Request::SENT`] for a prefetch.
    pub receive: Request,
    /// Less than the message's length if the receive's buffer is shorter.
    pub len: u64,
}

/// Asks for a key to each piece of a send, as its RTS cuts `len` bytes. Pieces are numbered from 0.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct KeyRequest {
    pub send: Request,
    pub receive: Request,
    pub len: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Key {
    pub receive: Request,
    pub piece: u32,
    /// Its length is 0 if the piece cannot be registered.
    pub rkey: RemoteKey,
}

/// The receiver has finished with the first `count` pieces.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Release {
    pub send: Request,
    pub count: u32,
}

/// A frame with no payload. It may overtake messages.
#[derive(Clone, Copy)]
pub enum Control {
    Cts(Cts),
    KeyRequest(KeyRequest),
    Key(Key),
    Release(Release),
    /// The receiver needs nothing more from this send.
    Fin(Request),
    /// The receiver has let go of eager messages that cost this much.
    Credit(u64),
    CreditRequest,
    /// The receiver lends this much credit.
    Grant(u64),
    /// It wants back what is unspent of its loan.
    Recall,
    Return(u64),
    Cancel(Request),
    Cancelled(Request),
    /// The sender has closed this lane, and takes back its messages there that are unmatched.
    Abandon(Context),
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
            Control::Cts(cts) => (CTS, cts.as_bytes()),
            Control::KeyRequest(request) => (KEY_REQUEST, request.as_bytes()),
            Control::Key(key) => (KEY, key.as_bytes()),
            Control::Release(release) => (RELEASE, release.as_bytes()),
            Control::Fin(send) => (FIN, send.as_bytes()),
            Control::Credit(bytes) => (CREDIT, bytes.as_bytes()),
            Control::CreditRequest => (CREDIT_REQUEST, &[]),
            Control::Grant(bytes) => (GRANT, bytes.as_bytes()),
            Control::Recall => (RECALL, &[]),
            Control::Return(bytes) => (RETURN, bytes.as_bytes()),
            Control::Cancel(send) => (CANCEL, send.as_bytes()),
            Control::Cancelled(send) => (CANCELLED, send.as_bytes()),
            Control::Abandon(context) => (ABANDON, context.as_bytes()),
            Control::Holding(flow) => (HOLDING, flow.as_bytes()),
            Control::NotHolding(flow) => (NOT_HOLDING, flow.as_bytes()),
            Control::Demand(flow) => (DEMAND, flow.as_bytes()),
            Control::Close => (CLOSE, &[]),
            Control::KeepOpen => (KEEP_OPEN, &[]),
        }
    }

    pub fn decode(kind: u8, bytes: &[u8]) -> Option<Control> {
        Some(match kind {
            CTS => Control::Cts(FromBytes::read_from_bytes(bytes).ok()?),
            KEY_REQUEST => Control::KeyRequest(FromBytes::read_from_bytes(bytes).ok()?),
            KEY => Control::Key(FromBytes::read_from_bytes(bytes).ok()?),
            RELEASE => Control::Release(FromBytes::read_from_bytes(bytes).ok()?),
            FIN => Control::Fin(FromBytes::read_from_bytes(bytes).ok()?),
            CREDIT => Control::Credit(FromBytes::read_from_bytes(bytes).ok()?),
            CREDIT_REQUEST if bytes.is_empty() => Control::CreditRequest,
            GRANT => Control::Grant(FromBytes::read_from_bytes(bytes).ok()?),
            RECALL if bytes.is_empty() => Control::Recall,
            RETURN => Control::Return(FromBytes::read_from_bytes(bytes).ok()?),
            CANCEL => Control::Cancel(FromBytes::read_from_bytes(bytes).ok()?),
            CANCELLED => Control::Cancelled(FromBytes::read_from_bytes(bytes).ok()?),
            ABANDON => Control::Abandon(FromBytes::read_from_bytes(bytes).ok()?),
            HOLDING => Control::Holding(FromBytes::read_from_bytes(bytes).ok()?),
            NOT_HOLDING => Control::NotHolding(FromBytes::read_from_bytes(bytes).ok()?),
            DEMAND => Control::Demand(FromBytes::read_from_bytes(bytes).ok()?),
            CLOSE if bytes.is_empty() => Control::Close,
            KEEP_OPEN if bytes.is_empty() => Control::KeepOpen,
            _ => return None,
        })
    }
}
