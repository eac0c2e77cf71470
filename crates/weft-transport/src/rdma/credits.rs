//! Flow control, so that a send always finds a receive buffer. On iWARP one that does not ends the
//! connection.
//!
//! A message costs one credit, and its receiver returns the credit in the header of any later
//! message. With nothing to send, it returns credits in a message of their own, which costs none:
//! otherwise two ends with no credits would wait for each other. It does so only once it owes half
//! the window. No more than a window of credits exists, so at most two such messages are under way,
//! and two spare buffers always hold them.
//!
//! Between two shared receive queues the window is elastic: a receiver with many busy senders keeps
//! credits back, so that its buffers cover all that are out. There a send that finds none only waits.

/// Receive buffers beyond the window, for messages that carry only credits.
pub const SPARE_RECEIVES: u32 = 2;

/// The two probes need this many.
pub const LEAST_WINDOW: u16 = 2;

/// The most credits that a peer may grant.
pub const MAX_WINDOW: u16 = 1024;

/// One end's credits on one connection.
#[derive(Clone, Debug)]
pub struct Credits {
    available: u16,
    /// The peer's largest window.
    granted: u16,
    owed: u16,
    window: u16,
    /// Our largest window, if it is elastic.
    most_window: Option<u16>,
}

/// Counts the connections of a shared receive queue that have sent lately.
#[derive(Default)]
pub struct Senders {
    period: u32,
    calls_left: u32,
    /// In this period, and in the one before.
    current: u32,
    previous: u32,
}

impl Senders {
    /// Notes a busy connection, which was last noted in `period`. Returns how many there are.
    #[inline]
    pub fn note(&mut self, period: &mut u32) -> u32 {
        if self.calls_left == 0 {
            // Long enough for each of them to have a turn.
            let calls_left = 4 * self.current + 64;
            *self = Self {
                period: self.period.wrapping_add(1),
                calls_left,
                current: 0,
                previous: self.current,
            };
        }
        self.calls_left -= 1;
        self.current += u32::from(std::mem::replace(period, self.period) != self.period);
        self.current.max(self.previous)
    }
}

impl Credits {
    /// Nothing can be sent before `start`.
    pub fn new(window: u16) -> Self {
        Self { available: 0, granted: 0, owed: 0, window, most_window: None }
    }

    pub fn window(&self) -> u16 {
        self.window
    }

    /// With nothing under way: whether each of the peer's buffers is either ours to fill or owed.
    pub fn balance_with(&self, theirs: &Credits) -> bool {
        self.available + theirs.owed == theirs.window
    }

    pub fn start(&mut self, peers_window: u16) {
        (self.available, self.granted) = (peers_window, peers_window);
    }

    /// Like `start`, where both ends' windows are elastic and start at these sizes.
    pub fn start_elastic(&mut self, peers_window: u16, [ours, theirs]: [u16; 2]) {
        (self.most_window, self.granted) = (Some(self.window), peers_window);
        (self.window, self.available) = (ours, theirs.clamp(LEAST_WINDOW, peers_window));
    }

    /// Moves an elastic window towards `wanted`. It shrinks only by credits that have been spent.
    #[inline]
    pub fn resize(&mut self, wanted: u16) {
        let Some(most) = self.most_window else { return };
        let out = self.window - self.owed;
        self.window = wanted.clamp(LEAST_WINDOW, most).max(out);
        self.owed = self.window - out;
    }

    #[inline]
    pub fn can_send(&self) -> bool {
        self.available > 0
    }

    /// Pays for a message, and returns the credits that it is to carry.
    #[inline]
    pub fn spend(&mut self) -> u16 {
        self.available -= 1;
        self.repay()
    }

    /// Whether the peer needs a message of credits alone.
    #[inline]
    pub fn must_repay(&self) -> bool {
        self.owed * 2 >= self.window
    }

    #[inline]
    pub fn repay(&mut self) -> u16 {
        std::mem::take(&mut self.owed)
    }

    /// Accounts for a message from the peer. False if it breaks the rules.
    #[inline]
    pub fn receive(&mut self, returned: u16, was_paid_for: bool) -> bool {
        let owed = self.owed + u16::from(was_paid_for);
        let is_valid = returned <= self.granted - self.available && owed <= self.window;
        if is_valid {
            (self.available, self.owed) = (self.available + returned, owed);
        }
        is_valid
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    struct End {
        credits: Credits,
        /// Messages in this end's buffers: their credits, and whether they were paid for.
        inbox: VecDeque<(u16, bool)>,
    }

    fn pair(windows: [u16; 2]) -> [End; 2] {
        [0, 1].map(|side| {
            let mut credits = Credits::new(windows[side]);
            credits.start(windows[1 - side]);
            End { credits, inbox: VecDeque::new() }
        })
    }

    fn receive(ends: &mut [End; 2], side: usize) {
        if let Some((returned, was_paid_for)) = ends[side].inbox.pop_front() {
            assert!(ends[side].credits.receive(returned, was_paid_for));
        }
        if ends[side].credits.must_repay() {
            let message = (ends[side].credits.repay(), false);
            ends[1 - side].inbox.push_back(message);
        }
    }

    proptest! {
        #[test]
        fn buffers_never_overflow_and_senders_never_starve(
            windows in [2..9u16, 2..9u16],
            steps in prop::collection::vec((0..2usize, any::<bool>()), 0..300),
        ) {
            let mut ends = pair(windows);
            for (side, sends) in steps {
                if !sends {
                    receive(&mut ends, side);
                } else if ends[side].credits.can_send() {
                    let message = (ends[side].credits.spend(), true);
                    ends[1 - side].inbox.push_back(message);
                }
                for (end, window) in ends.iter().zip(windows) {
                    prop_assert!(end.inbox.len() as u32 <= u32::from(window) + SPARE_RECEIVES);
                }
            }
            for side in [0, 1].repeat(40) {
                receive(&mut ends, side);
            }
            prop_assert!(ends.iter().all(|end| end.inbox.is_empty() && end.credits.can_send()));
        }
    }

    proptest! {
        #[test]
        fn an_elastic_window_starves_no_sender_and_reaches_its_size(
            steps in prop::collection::vec((0..2usize, any::<bool>(), 0..40u16), 0..300),
            last in 2..=32u16,
        ) {
            let mut ends = pair([32; 2]);
            ends.iter_mut().for_each(|end| end.credits.start_elastic(32, [4; 2]));
            let settling = [(0, true, last), (1, false, last), (0, false, last)].repeat(200);
            for (side, sends, wanted) in steps.into_iter().chain(settling) {
                if !sends {
                    ends[side].credits.resize(wanted);
                    receive(&mut ends, side);
                } else if ends[side].credits.can_send() {
                    let message = (ends[side].credits.spend(), true);
                    ends[1 - side].inbox.push_back(message);
                }
            }
            for side in [0, 1].repeat(80) {
                receive(&mut ends, side);
            }
            let [sender, receiver] = ends.map(|end| end.credits);
            prop_assert!(sender.can_send() && sender.balance_with(&receiver));
            prop_assert!(receiver.window.abs_diff(last) <= last / 2, "{receiver:?}");
        }
    }

    #[test]
    fn a_peer_cannot_invent_credits_or_overrun_the_window() {
        let [End { mut credits, .. }, _] = pair([2, 2]);
        assert!(!credits.receive(1, false));
        assert!(credits.receive(0, true) && credits.receive(0, true));
        assert!(!credits.receive(0, true));
    }
}
