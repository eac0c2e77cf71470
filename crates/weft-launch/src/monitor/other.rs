//! A monitor other than the first, to which it keeps a link.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::watch::Request;
use weft_transport::net::Ticket;

use super::Role;
use super::links::{Arrivals, Links};
use super::ranks::Ranks;
use super::wire::{Down, FOR_MESSAGES, FOR_STACKS, FOR_STATUS};
use crate::head::StatusListener;

/// The pause after each failed attempt to connect doubles, from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

pub(super) struct Other {
    ticket: Ticket,
    /// One or none.
    link: Links,
    attempts: Arrivals<io::Result<TcpStream>>,
    /// `None` while there is a link, or an attempt under way.
    next_attempt: Option<Instant>,
    pause: Duration,
    listener: Option<StatusListener>,
}

impl Other {
    pub fn new(ticket: Ticket) -> io::Result<Self> {
        Ok(Self {
            ticket,
            link: Links::new()?,
            attempts: Arrivals::new()?,
            next_attempt: Some(Instant::now()),
            pause: PAUSES.0,
            listener: StatusListener::open().ok(),
        })
    }

    fn try_later(&mut self) {
        self.next_attempt = Some(Instant::now() + self.pause);
        self.pause = (2 * self.pause).min(PAUSES.1);
    }

    fn keep_linked(&mut self, ranks: &Ranks) {
        if self.next_attempt.take_if(|time| *time <= Instant::now()).is_some() {
            let (ticket, hand_over) = (self.ticket.clone(), self.attempts.sender());
            let attempt = move || hand_over(connect(&ticket, FOR_MESSAGES));
            if std::thread::Builder::new().spawn(attempt).is_err() {
                self.try_later();
            }
        }
        for attempt in self.attempts.take() {
            match attempt.and_then(|stream| self.link.add(stream)) {
                Ok(_) => {
                    self.pause = PAUSES.0;
                    ranks.for_new_link().for_each(|message| self.link.send(None, &message));
                }
                Err(_) => self.try_later(),
            }
        }
    }
}

fn connect(ticket: &Ticket, purpose: u8) -> io::Result<TcpStream> {
    let mut stream = ticket.connect()?;
    stream.write_all(&[purpose]).map(|()| stream)
}

/// Has the first monitor answer a client of `weft status`.
fn relay_status(ticket: &Ticket, mut client: UnixStream, wants_stacks: bool) -> io::Result<()> {
    let purpose = if wants_stacks { FOR_STACKS } else { FOR_STATUS };
    match connect(ticket, purpose).and_then(io::read_to_string) {
        Ok(text) => client.write_all(text.as_bytes()),
        Err(error) => {
            let pid = std::process::id();
            writeln!(client, "monitor {pid}: cannot reach the host of rank 0: {error}")
        }
    }
}

impl Role for Other {
    fn advance(&mut self, ranks: &mut Ranks) -> bool {
        // With no link these are dropped, and the next link is told who has joined.
        ranks.messages.drain(..).for_each(|message| self.link.send(None, &message));
        self.keep_linked(ranks);
        self.link.flush();
        if let Some((client, wants_stacks)) =
            self.listener.as_ref().and_then(StatusListener::accept)
        {
            let ticket = self.ticket.clone();
            let _ = std::thread::Builder::new()
                .spawn(move || relay_status(&ticket, client, wants_stacks));
        }
        self.link.receive().into_iter().all(|(_, message)| {
            ranks.obey(message.unwrap_or_else(|| {
                self.try_later();
                Down::Request(None, Request::AllAreWatched(false))
            }))
        })
    }

    fn interests(&self) -> Vec<PollFd<'_>> {
        let own = self.listener.iter().map(StatusListener::interest);
        own.chain([self.attempts.interest()]).chain(self.link.interests()).collect()
    }

    fn deadline(&self) -> Option<Instant> {
        self.next_attempt
    }
}
