//! An agent's or a relay's channel towards the head: its standard input and output.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFd;

use super::channel::{Channel, OUTAGE_THRESHOLD};
use crate::placement::HostId;
use crate::system;
use crate::wire::{BANNER, Command, Down, Up, VERSION};

/// The seconds of silence that [`Uplink::shorten_timeout`] allows.
const SHORT_TIMEOUT: u32 = 2;

pub(crate) struct Uplink {
    /// `None` once the other end has gone, or has been silent for too long.
    channel: Option<Channel>,
    pub host: HostId,
    silence_timeout: Option<u32>,
}

impl Uplink {
    pub fn open(name_in_step: Option<String>) -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        let mut channel = Channel::new(input, io::stdout().as_fd().try_clone_to_owned()?)?;
        channel.name_in_step = name_in_step;
        channel.send_bytes(format!("{BANNER}{VERSION}\n").as_bytes());
        channel.output.flush()?;
        Ok(Self { channel: Some(channel), host: 0, silence_timeout: None })
    }

    pub fn is_lost(&self) -> bool {
        self.channel.is_none()
    }

    /// Times a silent channel out soon, because the scheduler is taking the job's hosts back.
    pub fn shorten_timeout(&mut self) {
        self.silence_timeout = Some(SHORT_TIMEOUT);
    }

    /// What has come, other than what concerns the channel alone.
    pub fn receive(&mut self) -> io::Result<Vec<Down>> {
        let mut messages = Vec::new();
        self.channel.take_if(|channel| {
            let is_open = channel.fill();
            let silent_before = channel.missed_heartbeats();
            channel.send_heartbeat(&Up::Heartbeat);
            // The head's `Outage` cannot arrive, so each missed heartbeat generates one here.
            if channel.missed_heartbeats() > silent_before.max(OUTAGE_THRESHOLD) {
                messages.push(Down::ToAll(Command::Outage));
            }
            !is_open
                || self
                    .silence_timeout
                    .is_some_and(|silence_timeout| channel.missed_heartbeats() > silence_timeout)
        });
        let Some(channel) = &mut self.channel else { return Ok(messages) };
        while let Some(message) = channel.inbox.next_message()? {
            match message {
                Down::Hello { host, silence_timeout } => {
                    (self.host, self.silence_timeout) = (host, silence_timeout)
                }
                Down::Heartbeat => {}
                message => messages.push(message),
            }
        }
        Ok(messages)
    }

    pub fn send(&mut self, message: &Up) {
        if let Some(channel) = &mut self.channel {
            channel.send(message);
        }
    }

    pub fn flush(&mut self) {
        self.channel.take_if(|channel| channel.output.flush().is_err());
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.channel.iter().flat_map(Channel::interests)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.channel.as_ref().map(Channel::next_heartbeat)
    }

    /// Sends `Done`, and waits for the other end to close. To close a socket while credits still
    /// arrive could reset the connection and lose the last output.
    pub fn shut_down(mut self) -> io::Result<()> {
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
