//! Connects a monitor's [`Membership`] to its ranks, the other monitors and the clock.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::printable_message;
use weft_pmi::watch::{Announcement, Request};
use weft_transport::net::Ticket;

use super::links::{Arrivals, Links};
use super::membership::{Action, Attempt, Membership};
use super::ranks::Ranks;
use super::wire::FOR_MEMBERSHIP;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Survival {
    membership: Membership,
    links: Links,
    /// Each with the number of its host.
    attempts: Arrivals<(usize, io::Result<TcpStream>)>,
    next_tick: Instant,
}

impl Survival {
    /// `None` for a job without fault tolerance.
    pub fn new(job: &Announcement, ticket: Vec<u8>, host: &str) -> io::Result<Option<Self>> {
        let Some(membership) = Membership::new(job, ticket, host) else { return Ok(None) };
        let next_tick = Instant::now() + HEARTBEAT_INTERVAL;
        Ok(Some(Self { membership, links: Links::new()?, attempts: Arrivals::new()?, next_tick }))
    }

    pub fn admit(&mut self, client: TcpStream) {
        // The other monitor tries again.
        let _ = self.links.add(client);
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.links.interests().chain([self.attempts.interest()])
    }

    pub fn deadline(&self) -> Instant {
        self.membership.deadline().map_or(self.next_tick, |due| due.min(self.next_tick))
    }

    /// Returns the ranks that have newly died.
    pub fn advance(&mut self, ranks: &mut Ranks) -> Vec<u32> {
        let (membership, now) = (&mut self.membership, Instant::now());
        for (rank, report) in ranks.reports.drain(..) {
            membership.handle_report(rank, report);
        }
        for (host, outcome) in self.attempts.take() {
            let attempt = match outcome {
                Ok(stream) => self.links.add(stream).map_or(Attempt::Failed, Attempt::Linked),
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Attempt::Refused,
                Err(_) => Attempt::Failed,
            };
            membership.handle_attempt(host, attempt);
        }
        for (link, message) in self.links.receive() {
            membership.handle_message(link, message);
        }
        if now >= self.next_tick {
            self.next_tick = now + HEARTBEAT_INTERVAL;
            membership.tick();
        }
        let (mut dead, job) = (Vec::new(), membership.job());
        for action in membership.advance(now, ranks.is_empty()) {
            match action {
                Action::Send(link, message) => self.links.send(Some(link), &message),
                Action::Connect(host, ticket) => self.connect(host, ticket),
                Action::Announce(notice) => {
                    if let Request::Died(set) = &notice {
                        dead.extend(set.iter().filter(|id| id.job == job).map(|id| id.rank));
                    }
                    ranks.announce(notice);
                }
                Action::Kill(victims) => ranks.kill(|rank| victims.contains(&rank)),
                Action::Print(line) => {
                    let _ = io::stderr().write_all((printable_message(&line) + "\n").as_bytes());
                }
            }
        }
        self.links.flush();
        dead
    }

    fn connect(&self, host: usize, ticket: Vec<u8>) {
        let hand_over = self.attempts.sender();
        let connect = move || {
            let ticket = Ticket::decode(&ticket).ok_or(io::ErrorKind::InvalidData)?;
            let mut stream = ticket.connect_by_any()?;
            stream.write_all(&[FOR_MEMBERSHIP]).map(|()| stream)
        };
        if let Err(error) = std::thread::Builder::new().spawn(move || hand_over((host, connect())))
        {
            self.attempts.sender()((host, Err(error)));
        }
    }
}
