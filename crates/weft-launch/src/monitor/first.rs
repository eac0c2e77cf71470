//! The first monitor: the others connect to it, and it plays the head.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::watch::Announcement;
use weft_transport::net::Ticket;

use super::Role;
use super::links::{Arrivals, Links};
use super::ranks::Ranks;
use super::wire::{FOR_STACKS, FOR_STATUS, OWN_HOST};
use crate::head::{Monitored, Watch};

/// How many clients can be in the handshake. The rest wait in the listener's backlog.
const DOORMEN: usize = 4;

pub(super) struct First {
    job: Monitored,
    watch: Watch,
    links: Links,
    /// Each with the byte that says what it is for.
    clients: Arrivals<(TcpStream, u8)>,
}

impl First {
    pub fn new(job: &Announcement, ticket: Ticket) -> io::Result<Self> {
        let clients = Arrivals::new()?;
        let listener = TcpListener::from(io::stdout().as_fd().try_clone_to_owned()?);
        // A job on one host has none.
        for _ in (0..DOORMEN).filter(|_| listener.local_addr().is_ok()) {
            let (listener, ticket, hand_over) =
                (listener.try_clone()?, ticket.clone(), clients.sender());
            std::thread::Builder::new().spawn(move || admit(&listener, &ticket, hand_over))?;
        }
        let watch = Watch::new(None, job.finds_deadlocks, job.is_checked);
        Ok(Self { job: Monitored::new(job), watch, links: Links::new()?, clients })
    }
}

fn admit(listener: &TcpListener, ticket: &Ticket, hand_over: impl Fn((TcpStream, u8))) {
    for client in listener.incoming() {
        let Ok(mut client) = client else {
            // Descriptors are short, and the listener stays readable.
            std::thread::sleep(Duration::from_secs(1));
            continue;
        };
        let mut purpose = [0];
        if ticket.admit(&client).and_then(|()| client.read_exact(&mut purpose)).is_ok() {
            hand_over((client, purpose[0]));
        }
    }
}

impl Role for First {
    fn advance(&mut self, ranks: &mut Ranks) -> bool {
        for (client, purpose) in self.clients.take() {
            match purpose {
                FOR_STATUS | FOR_STACKS => {
                    let wants_stacks = purpose == FOR_STACKS;
                    self.watch.handle_status_request(client.into(), wants_stacks, &mut self.job);
                }
                _ => drop(self.links.add(client)),
            }
        }
        let own = ranks.messages.drain(..).map(|message| (OWN_HOST, Some(message)));
        for (link, message) in own.chain(self.links.receive()) {
            match message {
                Some(message) => self.job.handle_message(link, message, &mut self.watch),
                None => self.job.handle_loss(link),
            }
        }
        if let Some(text) = self.job.advance(&mut self.watch) {
            let _ = io::stderr().write_all(text.as_bytes());
        }
        let mut goes_on = true;
        for (only, message) in self.job.messages.drain(..) {
            self.links.send(only, &message);
            if only.is_none_or(|link| link == OWN_HOST) {
                goes_on &= ranks.obey(message);
            }
        }
        self.links.flush();
        goes_on
    }

    fn interests(&self) -> Vec<PollFd<'_>> {
        let own = self.watch.interest().into_iter().chain([self.clients.interest()]);
        own.chain(self.links.interests()).collect()
    }

    fn deadline(&self) -> Option<Instant> {
        self.watch.deadline().into_iter().chain(self.job.deadline()).min()
    }
}
