//! Sequenced frames over datagrams, which may be lost, doubled or reordered. No I/O.
//!
//! A datagram holds whole records, or a piece of one that is too long for the path. The receiver
//! takes them only in order, and reports a gap. The sender then goes back to the first frame that
//! has not been acknowledged (go-back-N).

mod receiver;
mod sender;
#[cfg(test)]
mod tests;
mod wire;

pub use receiver::Receiver;
pub use sender::{Sender, Timeout};
pub use wire::{Credentials, Datagram, HEADER_BYTES, proof_for};

use crate::link::{Destination, Proof};

/// Whether a pair's frames may travel as datagrams.
///
/// A link sends frames in place, so none may be acknowledged before the link has delivered it. A
/// late datagram would cause just that. So a pair closes its datagrams before it uses the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// One of the two has no datagrams.
    Absent,
    Open,
    /// We take and send no more, and have told the peer.
    Closing,
    /// The peer has said the same. They open again when the connection is given up.
    Closed,
}

/// The datagrams to and from one peer.
pub struct DatagramState {
    pub phase: Phase,
    pub sender: Sender,
    pub receiver: Receiver,
    /// With the proof that the peer demands, once the first datagram has been sent.
    pub destination: Option<(Destination, Proof)>,
    pub path: u8,
    /// The peer has our contact, so datagrams need not carry it.
    pub is_known: bool,
    /// Some datagram of ours has been acknowledged.
    pub has_worked: bool,
    /// They have gone unanswered, so frames ask for a connection at once.
    pub is_stalled: bool,
    /// The peer has answered over TCP since the last acknowledgement, so it is not merely stopped.
    pub is_running: bool,
    /// The frames since the pair last asked to be promoted.
    load: u16,
    /// How often that has come to nothing, or has been undone.
    setbacks: u8,
}

/// A pair is busy once it has sent this many frames.
pub const BUSY_FRAMES: u16 = 64;

/// Each setback doubles that number, up to where datagrams have cost more than a connection would.
const MOST_SETBACKS: u8 = 6;

impl DatagramState {
    pub fn new(phase: Phase) -> Self {
        Self {
            phase,
            sender: Sender::default(),
            receiver: Receiver::default(),
            destination: None,
            path: 0,
            is_known: false,
            has_worked: false,
            is_stalled: false,
            is_running: false,
            load: 0,
            setbacks: 0,
        }
    }

    /// Counts a frame. True if it makes the pair busy.
    #[inline]
    pub fn count_frame(&mut self) -> bool {
        self.load = (self.load + 1) % (BUSY_FRAMES << self.setbacks);
        self.load == 0
    }

    pub fn back_off(&mut self) {
        (self.load, self.setbacks) = (0, MOST_SETBACKS.min(self.setbacks + 1));
    }
}
