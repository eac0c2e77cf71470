//! The first monitor: the others connect to it, and it plays the head.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Instant;

use rustix::event::PollFd;
use weft_pmi::watch::Announcement;

use super::Role;
use super::links::Links;
use super::ranks::Ranks;
use super::wire::{FOR_STACKS, FOR_STATUS, OWN_HOST};
use crate::head::{Monitored, Watch};

pub(super) struct First {
    job: Monitored,
    watch: Watch,
    links: Links,
}

impl First {
    pub fn new(job: &Announcement) -> io::Result<Self> {
        let watch = Watch::new(None, job.finds_deadlocks, job.is_checked);
        Ok(Self { job: Monitored::new(job), watch, links: Links::new()? })
    }
}

impl Role for First {
    fn admit(&mut self, client: TcpStream, purpose: u8) {
        match purpose {
            FOR_STATUS | FOR_STACKS => {
                let wants_stacks = purpose == FOR_STACKS;
                self.watch.handle_status_request(client.into(), wants_stacks, &mut self.job);
            }
            _ => drop(self.links.add(client)),
        }
    }

    fn note_deaths(&mut self, ranks: Vec<u32>) {
        self.job.dead.extend(ranks);
    }

    fn advance(&mut self, ranks: &mut Ranks) -> bool {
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
        self.watch.interest().into_iter().chain(self.links.interests()).collect()
    }

    fn deadline(&self) -> Option<Instant> {
        self.watch.deadline().into_iter().chain(self.job.deadline()).min()
    }
}
