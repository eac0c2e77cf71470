//! When to try which of a peer's addresses, and when to give up. No I/O.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::address::Contact;
use super::handshake::Request;

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(100);

/// The pause between rounds. If the peer has died, the rounds leave its launcher time to say so.
const PAUSE: Duration = Duration::from_millis(500);

/// How often the peer's host may refuse us.
const ROUNDS: u32 = 6;

/// Enough for one retransmission of a lost SYN.
pub const RECONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Why a peer could not be reached.
#[derive(Debug)]
pub struct ConnectFailure {
    /// Each address and what it did.
    pub tried: Vec<String>,
    /// Its host answered that nothing listens on the port.
    pub was_refused: bool,
    /// False for a promotion.
    pub was_needed: bool,
    pub began: Option<Instant>,
    /// This process could not even open a socket, for this reason.
    pub shortage: Option<io::Error>,
}

/// The attempts to get one connection to one peer.
pub struct ConnectSchedule {
    pub contact: Contact,
    pub request: Request,
    /// Our proof is on its way, so the peer may already count the connection as made.
    pub is_committed: bool,
    candidates: Vec<(SocketAddr, Option<io::Error>)>,
    /// The address of the last connection, if there was one.
    last_ip: Option<IpAddr>,
    /// For each candidate: when it is tried again if others still hang, and how often it has been.
    retries: Vec<(Option<Instant>, u32)>,
    next_candidate: usize,
    open_attempts: usize,
    rounds: u32,
    timeout: Duration,
    /// The deadline and the time of the next attempt, once the first is made.
    times: Option<(Instant, Instant)>,
    began: Option<Instant>,
}

pub enum Step {
    Wait,
    Try(usize, SocketAddr),
    GiveUp,
}

impl ConnectSchedule {
    pub fn new(
        contact: Contact,
        request: Request,
        candidates: Vec<SocketAddr>,
        last_ip: Option<IpAddr>,
        timeout: Duration,
    ) -> Self {
        Self {
            contact,
            request,
            is_committed: false,
            retries: vec![(None, 0); candidates.len()],
            candidates: candidates.into_iter().map(|address| (address, None)).collect(),
            last_ip,
            next_candidate: 0,
            open_attempts: 0,
            rounds: 0,
            timeout,
            times: None,
            began: None,
        }
    }

    /// While sockets are scarce, it tries one address at a time.
    pub fn poll(&mut self, now: Instant, is_scarce: bool) -> Step {
        self.began.get_or_insert(now);
        let (deadline, next_try) = self.times.get_or_insert((now + self.timeout, now));
        if now > *deadline || self.rounds == ROUNDS || self.candidates.is_empty() {
            return Step::GiveUp;
        }
        if is_scarce && self.open_attempts > 0 {
            return Step::Wait;
        }
        let mut retries = self.retries.iter_mut();
        if !self.is_committed
            && let Some(index) = retries.position(|(at, _)| at.take_if(|at| now >= *at).is_some())
        {
            self.open_attempts += 1;
            return Step::Try(index, self.candidates[index].0);
        }
        let index = self.next_candidate;
        match self.candidates.get(index) {
            Some((address, _)) if now >= *next_try && !self.is_committed => {
                *next_try = now + STAGGER;
                self.next_candidate += 1;
                self.open_attempts += 1;
                Step::Try(index, *address)
            }
            _ => Step::Wait,
        }
    }

    /// The peer's kernel has accepted an attempt. Its process may be stopped, which is no reason to
    /// give up.
    pub fn keep_waiting(&mut self, now: Instant) {
        if let Some((deadline, _)) = &mut self.times {
            *deadline = (now + RECONNECT_TIMEOUT).max(*deadline);
        }
    }

    /// One attempt has found the peer, and the others have been closed.
    pub fn commit(&mut self) {
        self.is_committed = true;
        self.open_attempts = 1;
    }

    pub fn handle_failure(&mut self, candidate: usize, error: io::Error, now: Instant) {
        self.candidates[candidate].1 = Some(error);
        self.open_attempts -= 1;
        if self.is_committed
            || (self.open_attempts, self.next_candidate) == (0, self.candidates.len())
        {
            // A network that is down may come back before the deadline.
            let is_from_peer = |error: &io::Error| {
                use io::ErrorKind::*;
                !matches!(error.kind(), NetworkDown | NetworkUnreachable | HostUnreachable)
            };
            let mut errors = self.candidates.iter().filter_map(|(_, error)| error.as_ref());
            self.rounds += u32::from(errors.any(is_from_peer));
            self.start_round(now);
        } else if let Some((_, next_try)) = &mut self.times {
            *next_try = now;
            // The round may never end, since an address that drops everything never fails.
            let (at, count) = &mut self.retries[candidate];
            if *count < ROUNDS {
                (*at, *count) = (Some(now + PAUSE * (1 << *count)), *count + 1);
            }
        }
    }

    /// The peer prefers a connection of its own, and knows of `generation`. That connection
    /// normally arrives during the pause, and ends this schedule.
    pub fn handle_refusal(&mut self, generation: u32, now: Instant) {
        self.request.generation = self.request.generation.max(generation.saturating_add(1));
        self.start_round(now);
    }

    fn start_round(&mut self, now: Instant) {
        (self.is_committed, self.open_attempts, self.next_candidate) = (false, 0, 0);
        self.retries.iter_mut().for_each(|(at, _)| *at = None);
        if let Some((_, next_try)) = &mut self.times {
            *next_try = now + PAUSE;
        }
    }

    pub fn give_up(self) -> ConnectFailure {
        let tried = self.candidates.iter().map(|(address, error)| match error {
            Some(error) => format!("{address}: {error}"),
            None => format!("{address}: no answer"),
        });
        let is_refusal = |(_, error): &(SocketAddr, Option<io::Error>)| {
            error.as_ref().is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        };
        // A firewall may refuse on another network while the one that worked is down.
        let last_ip =
            self.candidates.iter().find(|(address, _)| Some(address.ip()) == self.last_ip);
        let was_refused =
            last_ip.map_or_else(|| self.candidates.iter().any(is_refusal), is_refusal);
        let tried = tried.collect();
        let mut errors = self.candidates.into_iter().filter_map(|(_, error)| error);
        let (was_needed, shortage) =
            (self.request.is_needed, errors.find(weft_limits::is_shortage));
        ConnectFailure { tried, was_refused, was_needed, began: self.began, shortage }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::address::Address;
    use crate::peer::ProcessName;

    /// Has tried both addresses, the second at the time that it returns.
    fn started(addresses: [SocketAddr; 2], last_ip: Option<IpAddr>) -> (ConnectSchedule, Instant) {
        let address = Address { host: "b".into(), port_v4: 1, ..Address::default() };
        let contact = Contact { name: ProcessName { job: 1, rank: 1 }, secret: [0; 32], address };
        let request = Request { generation: 2, is_needed: true };
        let mut schedule =
            ConnectSchedule::new(contact, request, addresses.into(), last_ip, RECONNECT_TIMEOUT);
        let now = Instant::now();
        assert!(matches!(schedule.poll(now, false), Step::Try(0, _)));
        assert!(matches!(schedule.poll(now + STAGGER, false), Step::Try(1, _)));
        (schedule, now + STAGGER)
    }

    fn addresses() -> [SocketAddr; 2] {
        ["192.0.2.1:1", "198.51.100.1:1"].map(|address| address.parse().unwrap())
    }

    #[test]
    fn a_refusal_means_a_dead_rank_only_on_the_network_that_worked() {
        let [silent, refusing] = addresses();
        for (last_ip, is_dead) in [(Some(silent), false), (Some(refusing), true), (None, true)] {
            let (mut schedule, now) = started(addresses(), last_ip.map(|address| address.ip()));
            schedule.handle_failure(1, io::ErrorKind::ConnectionRefused.into(), now);
            assert_eq!(schedule.give_up().was_refused, is_dead);
        }
    }

    #[test]
    fn an_address_that_was_reset_is_tried_again_while_another_hangs() {
        let (mut schedule, now) = started(addresses(), None);
        schedule.handle_failure(1, io::ErrorKind::ConnectionReset.into(), now);
        assert!(matches!(schedule.poll(now, false), Step::Wait));
        assert!(matches!(schedule.poll(now + PAUSE, false), Step::Try(1, _)));
    }
}
