//! An agent's or a relay's link towards the head: its standard input and output.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFd;

use super::link::{LONG_SILENCE, Link};
use crate::placement::HostId;
use crate::system;
use crate::wire::{Down, GREETING, Order, Up, VERSION};

/// The seconds of silence that [`Uplink::hurry`] allows.
const PATIENCE_IN_A_HURRY: u32 = 2;

pub(crate) struct Uplink {
    /// `None` once the other end has gone, or has been silent for too long.
    link: Option<Link>,
    pub host: HostId,
    patience: Option<u32>,
}

impl Uplink {
    pub fn open(name_in_step: Option<String>) -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        let mut link = Link::new(input, io::stdout().as_fd().try_clone_to_owned()?)?;
        link.name_in_step = name_in_step;
        link.send_bytes(format!("{GREETING}{VERSION}\n").as_bytes());
        link.output.flush()?;
        Ok(Self { link: Some(link), host: 0, patience: None })
    }

    pub fn is_lost(&self) -> bool {
        self.link.is_none()
    }

    /// Gives up on a silent link soon, because the scheduler is taking the job's hosts back.
    pub fn hurry(&mut self) {
        self.patience = Some(PATIENCE_IN_A_HURRY);
    }

    /// What has come, other than what concerns the link alone.
    pub fn receive(&mut self) -> io::Result<Vec<Down>> {
        let mut messages = Vec::new();
        self.link.take_if(|link| {
            let is_open = link.fill();
            let silent_before = link.silent_beats();
            link.keep_alive(&Up::Beat);
            // No word from the head can come, so each beat stands in for it.
            if link.silent_beats() > silent_before.max(LONG_SILENCE) {
                messages.push(Down::ToAll(Order::Outage));
            }
            !is_open || self.patience.is_some_and(|patience| link.silent_beats() > patience)
        });
        let Some(link) = &mut self.link else { return Ok(messages) };
        while let Some(message) = link.inbox.next_message()? {
            match message {
                Down::Welcome { host, patience } => (self.host, self.patience) = (host, patience),
                Down::Beat => {}
                message => messages.push(message),
            }
        }
        Ok(messages)
    }

    pub fn send(&mut self, message: &Up) {
        if let Some(link) = &mut self.link {
            link.send(message);
        }
    }

    pub fn flush(&mut self) {
        self.link.take_if(|link| link.output.flush().is_err());
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.link.iter().flat_map(Link::interests)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.link.as_ref().map(Link::next_beat)
    }

    /// Stays until the other end hangs up. To close a socket while credits still arrive could reset
    /// the connection and lose the last output.
    pub fn say_goodbye(mut self) -> io::Result<()> {
        self.send(&Up::Done);
        loop {
            self.receive()?;
            self.flush();
            if self.is_lost() {
                return Ok(());
            }
            system::wait(&mut self.interests().collect::<Vec<_>>(), self.deadline())?;
        }
    }
}
