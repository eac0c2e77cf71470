//! Sends and receives that own their memory, for an engine on any transport.

use std::sync::LazyLock;

use weft_core::Peer;
use weft_core::datatype::Buffer;
use weft_core::engine::{Context, Engine, Envelope, Pattern, Request, SendMode};
use weft_transport::Transport;

use crate::Dice;

pub const LONGEST: usize = 1 << 20;

/// An operation and the memory that it works on. It is kept until the request is complete, or its
/// engine is gone.
pub struct Operation {
    pub rank: usize,
    pub request: Request,
    pub bytes: Vec<u8>,
}

/// Random bytes that differ from one serial number to the next.
pub fn content(serial: usize, len: usize) -> &'static [u8] {
    const STARTS: usize = 4099;
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut dice = Dice(0);
        (0..LONGEST + STARTS).map(|_| dice.roll(256) as u8).collect()
    });
    &NOISE[serial % STARTS..][..len]
}

pub fn send<T: Transport>(
    engine: &mut Engine<T>,
    (rank, to): (usize, usize),
    tag: i32,
    bytes: Vec<u8>,
    mode: SendMode,
) -> Operation {
    let envelope = Envelope { context: Context::WORLD, source: rank as i32, tag };
    // SAFETY: the operation keeps the bytes.
    let request =
        unsafe { engine.isend(Buffer::from_bytes(&bytes), Peer(to as u32), envelope, mode) };
    Operation { rank, request, bytes }
}

pub fn receive<T: Transport>(
    engine: &mut Engine<T>,
    (from, rank): (usize, usize),
    tag: Option<i32>,
    mut bytes: Vec<u8>,
) -> Operation {
    let pattern = Pattern { context: Context::WORLD, source: Some(from as i32), tag };
    // SAFETY: the operation keeps the bytes.
    let request = unsafe { engine.irecv(Buffer::from_bytes_mut(&mut bytes), pattern) };
    Operation { rank, request, bytes }
}

/// Nothing is held or pending, and no allowance has been lost or made.
pub fn check_at_rest<T: Transport>(engines: &[&Engine<T>], allowance: usize) {
    let engines = Vec::from_iter(engines.iter().copied().enumerate());
    check_among(&engines, allowance, |_, other| Peer(other as u32));
}

/// The same for some ranks of a job. `peer` gives the number that one has for another.
pub fn check_among<T: Transport>(
    engines: &[(usize, &Engine<T>)],
    allowance: usize,
    peer: impl Fn(usize, usize) -> Peer,
) {
    for &(rank, engine) in engines {
        let counters = engine.counters();
        let left = (counters.requests, counters.unexpected_bytes);
        assert_eq!(left, (0, 0), "exactly once: rank {rank} is left with requests or data");
        for &(other, theirs) in engines {
            let ours = engine.account_with(peer(rank, other));
            let theirs = theirs.account_with(peer(other, rank));
            assert_eq!(
                (ours.credit + theirs.owed, ours.borrowed),
                (allowance + theirs.lent, theirs.lent),
                "credits: the allowance of {rank} at {other}"
            );
        }
    }
}
