//! Notices a dead path on iWARP.
//!
//! There a send may complete before it has left the host, and the TCP below may keep trying for a
//! quarter of an hour. So a connection that has sent anything reads a byte from the peer's device,
//! which answers even if the peer itself is busy or stopped. InfiniBand and RoCE need none of this:
//! they report a missing acknowledgement.

use std::time::{Duration, Instant};

use weft_verbs::{Device, Error};

use super::send_queue::SendQueue;
use super::timer::Timer;
use super::transfers::Transfers;

const PING_INTERVAL: Duration = Duration::from_secs(1);
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

pub struct Watchdog {
    /// The address and key of the peer's byte.
    target: (u64, u32),
    /// The number of the latest ping, and of the latest completion at the last check.
    ping: u64,
    completed: u64,
    next_ping: Timer,
    silence: Timer,
}

impl Watchdog {
    pub fn new(target: (u64, u32)) -> Self {
        let (next_ping, silence) = (Timer::new(PING_INTERVAL), Timer::new(SILENCE_LIMIT));
        Self { target, ping: 0, completed: 0, next_ping, silence }
    }

    /// False once the path counts as dead.
    pub fn check<D: Device>(
        &mut self,
        now: Instant,
        device: &D,
        queue: &mut SendQueue<D>,
        transfers: &mut Transfers,
    ) -> Result<bool, Error> {
        let is_idle = queue.completed() == queue.posted() && self.ping == queue.posted();
        if is_idle || queue.completed() != self.completed {
            self.completed = queue.completed();
            self.silence.restart();
        }
        let wants_ping = !is_idle && self.ping <= queue.completed() && self.next_ping.is_up(now);
        if wants_ping && transfers.ping(device, queue, self.target.0, self.target.1)? {
            self.ping = queue.posted();
            self.next_ping.restart();
            self.silence.restart();
        }
        Ok(!self.silence.is_up(now))
    }
}
