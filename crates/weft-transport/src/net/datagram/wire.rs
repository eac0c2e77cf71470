//! A datagram's layout, and the proof that it comes from the job.
//!
//! The proof is derived from the receiver's secret, and does not reveal it. Like a TCP connection
//! after its handshake, a datagram is neither encrypted nor signed.

use hmac::Mac;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::link::{LinkKind, Proof};
use crate::net::address::{Address, Contact};
use crate::net::handshake::{keyed, mask};
use crate::peer::{Peer, ProcessName};

pub const HEADER_BYTES: usize = size_of::<Header>();

/// Asks for an acknowledgement at once.
pub const ASKS: u8 = 1;
/// Reports that a datagram of the round `gap_round` came too early.
pub const GAP: u8 = 2;
/// The payload is part of one record, from `offset`.
pub const PIECE: u8 = 4;

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Header {
    pub proof: Proof,
    pub from: U32,
    /// That of the first record. With no payload, that of the next to be sent.
    pub sequence: U32,
    pub ack: U32,
    pub offset: U16,
    /// The sender's contact follows the header, until the receiver is known to have it.
    pub contact_len: U16,
    pub path: u8,
    pub flags: u8,
    /// Counts the times that the sender has gone back, so that it acts only once on each gap.
    pub round: u8,
    pub gap_round: u8,
}

#[derive(Clone, Copy)]
pub struct Datagram<'a> {
    pub header: &'a Header,
    pub contact: &'a [u8],
    pub payload: &'a [u8],
}

/// What a process needs to check the datagrams that it gets, and to name itself in its own.
pub struct Credentials {
    name: ProcessName,
    secret: [u8; 32],
    job_size: u32,
    proof: Proof,
    link: Option<LinkKind>,
    pub address: Vec<u8>,
}

/// What the holder of `secret` demands in each datagram.
pub fn proof_for(secret: &[u8; 32]) -> Proof {
    let mac = keyed(secret, b'P').finalize().into_bytes();
    *mac.first_chunk().expect("a digest has 32 bytes")
}

/// Hides or reveals the secret of the rank `from`, with a pad that serves for nothing else.
fn mask_secret(receiver_secret: &[u8; 32], from: u32, secret: [u8; 32]) -> [u8; 32] {
    mask(keyed(receiver_secret, b'C').chain_update(from.to_le_bytes()), secret)
}

impl Header {
    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

impl Datagram<'_> {
    /// Whether its sender waits for an acknowledgement.
    #[inline]
    pub fn expects_answer(&self) -> bool {
        !self.payload.is_empty() || self.header.has(ASKS)
    }
}

impl Credentials {
    pub fn new(me: &Contact, job_size: u32) -> Self {
        let (proof, address) = (proof_for(&me.secret), me.address.encode());
        Self { name: me.name, secret: me.secret, job_size, proof, link: me.address.link, address }
    }

    /// Processes of other jobs always use connections.
    pub fn can_reach(&self, contact: &Contact) -> bool {
        contact.name.job == self.name.job
            && contact.address.link == self.link
            && !contact.address.datagrams.is_empty()
    }

    pub fn rank(&self) -> u32 {
        self.name.rank as u32
    }

    /// The start of our contact, for the holder of `secret`. The address follows it.
    pub fn masked_secret(&self, secret: &[u8; 32]) -> [u8; 32] {
        mask_secret(secret, self.rank(), self.secret)
    }

    /// `None` unless it is whole, and from another rank of the job.
    #[inline]
    pub fn admit<'a>(&self, bytes: &'a [u8]) -> Option<(Peer, Datagram<'a>)> {
        let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
        let (contact, payload) = rest.split_at_checked(header.contact_len.get().into())?;
        // As numbers, so that the time taken does not tell how many bytes were right.
        let is_proven = u128::from_ne_bytes(header.proof) == u128::from_ne_bytes(self.proof);
        let from = header.from.get();
        (is_proven && self.is_other_rank(from))
            .then_some((Peer(from), Datagram { header, contact, payload }))
    }

    #[inline]
    fn is_other_rank(&self, rank: u32) -> bool {
        rank < self.job_size && rank != self.rank()
    }

    /// The contact in what a rank has sent: its masked secret, and its address.
    pub fn contact_in(&self, Peer(from): Peer, bytes: &[u8]) -> Option<Contact> {
        let (masked, address) = bytes.split_first_chunk().filter(|_| self.is_other_rank(from))?;
        Some(Contact {
            name: ProcessName { job: self.name.job, rank: from.into() },
            secret: mask_secret(&self.secret, from, *masked),
            address: Address::decode(address)?,
        })
    }
}
