//! What is kept for one peer, and what precedes each message between the two.

use std::collections::VecDeque;

use weft_fabric::{Address, Local};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::link::Proof;

pub const HEADER_BYTES: usize = size_of::<Header>();

/// The sender's greeting follows it, and then batches.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Header {
    pub proof: Proof,
    pub from: U32,
    /// Counts the pair's messages in this direction. No provider promises to complete them in order.
    pub number: U32,
    pub greeting_len: U16,
    /// Not 0 if the last batch goes on in the next message.
    pub is_cut: U16,
}

/// A message that has not been posted, and takes further batches meanwhile.
#[derive(Clone, Copy)]
pub struct Draft {
    pub buffer: Local,
    pub len: usize,
}

pub struct Pair {
    pub address: Address,
    pub proof: Proof,
    /// Emptied by the first message.
    pub greeting: Vec<u8>,
    pub next_out: u32,
    pub draft: Option<Draft>,
    /// How much of a batch that is longer than a message has gone into earlier ones.
    pub cut_at: usize,
    /// Those that have been posted, and have not completed.
    pub sends: u32,
    /// A poll's number, and how many messages there have been since that poll.
    pub burst: (u64, u32),
    /// It is in the list of those that have something to post.
    pub is_listed: bool,

    pub next_in: u32,
    pub has_heard: bool,
    /// The start of a batch that has been cut.
    pub joined: Vec<u8>,

    /// The transfers that have not ended, and those of them that have parts to post.
    pub transfers: u32,
    pub waiting: VecDeque<usize>,
    pub parts: u32,
    pub steps: u32,
    /// A transfer has ended without all of it being known to have arrived.
    pub was_cut_short: bool,
    /// Once it is set, nothing more is posted.
    pub symptom: Option<String>,
}

impl Pair {
    pub fn new(address: Address, proof: Proof, greeting: Vec<u8>) -> Self {
        Self {
            address,
            proof,
            greeting,
            next_out: 0,
            draft: None,
            cut_at: 0,
            sends: 0,
            burst: (0, 0),
            is_listed: false,
            next_in: 0,
            has_heard: false,
            joined: Vec::new(),
            transfers: 0,
            waiting: VecDeque::new(),
            parts: 0,
            steps: 0,
            was_cut_short: false,
            symptom: None,
        }
    }
}
