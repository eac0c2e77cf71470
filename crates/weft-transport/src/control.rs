//! What every transport does off the data path: set-up, timers, sleeping and closing.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use crate::peer::{Peer, Peers};
use crate::post::{Path, Sink};

/// The defaults suit a transport that keeps no frame for a resend, and has no timers.
pub trait ControlPath {
    /// Readable when [`Self::service`] has work.
    fn control_fd(&self) -> BorrowedFd<'_>;

    /// Readable when a poll has work, once [`Self::prepare_sleep`] has returned true.
    fn data_fd(&self) -> BorrowedFd<'_>;

    /// Accepts connections, and runs timers. True if anything happened.
    fn service(&mut self, now: Instant, peers: &mut Peers, sink: &mut impl Sink) -> bool;

    /// Whether [`Self::service`] is due every 50 ms. Otherwise about once a second will do.
    fn has_short_timers(&self) -> bool {
        false
    }

    /// Sets the time from which timers count that start outside [`Self::service`].
    fn set_time(&mut self, _now: Instant) {}

    /// Has the next event make [`Self::data_fd`] readable. False if one is waiting.
    fn prepare_sleep(&mut self) -> bool;

    /// Spares the peers the work of waking this process.
    fn cancel_sleep(&mut self) {}

    /// Drains a doorbell that [`Self::prepare_sleep`] does not, and says whether it had rung.
    fn clear_doorbell(&mut self) -> bool {
        false
    }

    /// The process finalizes, and has nothing of the program's left to send.
    fn begin_drain(&mut self);

    /// Whether every frame would still arrive if this process ended now.
    fn is_drained(&self) -> bool {
        true
    }

    /// Says whether this process or a peer of another job has no more use for the other. The peer
    /// may then end, or go out of reach, with no fault.
    fn set_released(&mut self, peer: Peer, is_released: bool);

    /// False if the two have not spoken, or `peer` has ended and all its frames have been taken.
    fn is_connected(&self, peer: Peer) -> bool;

    /// Frees all that is kept for a peer of another job. False, with nothing changed, while frames
    /// or transfers are on their way.
    fn forget(&mut self, peer: Peer, sink: &mut impl Sink) -> bool;

    /// See [`Transport::give_up`](crate::Transport::give_up). The peer need not be known.
    fn give_up(&mut self, peer: Peer, sink: &mut impl Sink);

    fn paths(&self) -> Vec<Path>;
}
