//! What travels between two ranks once they are connected: records, back to back.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned};

use crate::link::{BATCH_BYTES, COPY_BYTES, LINK_HEADER_BYTES};

pub const HEADER_BYTES: usize = size_of::<Header>();

/// The most bytes in a frame. It is the same on every path, so any frame can be resent on any.
pub const FRAME_BYTES: usize = BATCH_BYTES - HEADER_BYTES;

const _: () = assert!(HEADER_BYTES == 16 && HEADER_BYTES <= COPY_BYTES);

/// The peer sent something that no Weft would. Completes "it sent ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub enum Class {
    /// The only class that is sequenced, and with `Ack` the only one that a link carries.
    Frame = 1,
    /// Nothing but the header. The flag asks for an acknowledgement in return.
    Ack,
    /// From one end of the link to the other.
    LinkMessage,
    /// The sender has closed its end of the link. It acknowledges all that came over the link.
    LinkClosed,
    /// The sender is closing for good.
    Close,
    /// Asks for a [`Span`] of registered memory.
    Read,
    /// A [`Span`] that answers a read. Its bytes follow the record.
    ReadData,
    /// A [`Span`] to be written, whose bytes follow the record. The flag marks the last.
    WriteData,
    /// The end of a write, or of a read that failed. The flag says it succeeded.
    TransferEnd,
    /// Asks for the link's progress. With the flag it is the reply: an acknowledgement, and the
    /// progress count of the sender's link in place of a sequence number.
    Check,
    /// The sender takes and sends no more datagrams. It acknowledges all that came in them.
    DatagramsClosed,
    /// Asks the peer to give up the connection if it is idle. With the flag, the sender has closed
    /// its link and now closes the connection. Both acknowledge.
    Demote,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Header {
    /// Every record has room for the link's header, because any may come first in a batch.
    link: [u8; LINK_HEADER_BYTES],
    len: U16,
    class: u8,
    /// A frame's kind, or another record's flag.
    pub kind: u8,
    pub sequence: U32,
    /// Where the class acknowledges, the next sequence number that its sender expects.
    pub ack: U32,
}

impl Header {
    #[inline]
    pub fn frame(kind: u8, len: usize, sequence: u32, ack: u32) -> Self {
        Self {
            kind,
            sequence: sequence.into(),
            ack: ack.into(),
            ..Self::new(Class::Frame, false, len)
        }
    }

    pub fn ack(ack: u32, wants_answer: bool) -> Self {
        Self { ack: ack.into(), ..Self::new(Class::Ack, wants_answer, 0) }
    }

    #[inline]
    pub fn new(class: Class, flag: bool, len: usize) -> Self {
        Self {
            link: [0; LINK_HEADER_BYTES],
            len: u16::try_from(len).expect("a record holds less than 64 KiB").into(),
            class: class as u8,
            kind: flag.into(),
            sequence: U32::ZERO,
            ack: U32::ZERO,
        }
    }

    #[inline]
    pub fn class(&self) -> Result<Class, Malformed> {
        Class::try_read_from_bytes(&[self.class])
            .map_err(|_| Malformed("a record of unknown class"))
    }

    #[inline(always)]
    pub fn is(&self, class: Class) -> bool {
        self.class == class as u8
    }

    pub fn flag(&self) -> bool {
        self.kind != 0
    }
}

/// Part of one transfer to or from registered memory.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Span {
    /// Chosen by the end that started the transfer.
    pub transfer: U64,
    pub registration: U64,
    pub offset: U64,
    pub len: U64,
}

impl Span {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        Self::read_from_bytes(body).map_err(|_| Malformed("a transfer record of the wrong length"))
    }
}

/// Removes the first record from `bytes`, if all of it is there.
#[inline]
pub fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a Header, &'a [u8])> {
    let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
    let (body, rest) = rest.split_at_checked(header.len.get().into())?;
    *bytes = rest;
    Some((header, body))
}
