//! A monitor's connections to others. Threads make them, since the handshake blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weft_transport::net::Ticket;

use super::wire::{LinkId, OWN_HOST};
use crate::outbox::Outbox;
use crate::poll_set::PollSet;
use crate::tree::{Inbox, frame};

/// How many clients can be in the handshake. The rest wait in the listener's backlog.
const DOORMEN: usize = 4;

/// Admits the holders of `ticket` at the listener that is standard output, if that is one. Each
/// comes with the byte that says what it is for.
pub(super) fn open_door(ticket: &Ticket) -> io::Result<Arrivals<(TcpStream, u8)>> {
    let clients = Arrivals::new()?;
    let listener = TcpListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    for _ in (0..DOORMEN).filter(|_| listener.local_addr().is_ok()) {
        let (listener, ticket, hand_over) =
            (listener.try_clone()?, ticket.clone(), clients.sender());
        std::thread::Builder::new().spawn(move || admit(&listener, &ticket, hand_over))?;
    }
    Ok(clients)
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

pub(super) struct Links {
    readable: PollSet<LinkId>,
    open: BTreeMap<LinkId, (Inbox, Outbox)>,
    /// Those with something to send.
    busy: BTreeSet<LinkId>,
    last: LinkId,
}

impl Links {
    pub fn new() -> io::Result<Self> {
        let (open, busy) = Default::default();
        Ok(Self { readable: PollSet::new()?, open, busy, last: OWN_HOST })
    }

    pub fn add(&mut self, stream: TcpStream) -> io::Result<LinkId> {
        let (outbox, link) = (Outbox::new(stream.try_clone()?.into())?, self.last + 1);
        self.readable.add(link, OwnedFd::from(stream))?;
        self.open.insert(link, (Inbox::default(), outbox));
        self.last = link;
        Ok(link)
    }

    /// To one link, or to all.
    pub fn send(&mut self, only: Option<LinkId>, message: &impl Serialize) {
        let bytes = frame(message);
        let links = only.map_or(LinkId::MIN..=LinkId::MAX, |link| link..=link);
        for (&link, (_, outbox)) in self.open.range_mut(links) {
            outbox.push(&bytes);
            self.busy.insert(link);
        }
    }

    /// A broken link is noticed on the reading side.
    pub fn flush(&mut self) {
        self.busy.retain(|link| {
            let outbox = self.open.get_mut(link).map(|(_, outbox)| outbox);
            outbox.is_some_and(|outbox| outbox.flush().is_ok() && !outbox.is_empty())
        });
    }

    /// `None` stands for the end of a link.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Vec<(LinkId, Option<T>)> {
        let mut messages = Vec::new();
        while let Some((link, bytes)) = self.readable.read_any() {
            if bytes.is_empty() {
                self.open.remove(&link);
                messages.push((link, None));
            } else if let Some((inbox, _)) = self.open.get_mut(&link) {
                inbox.unread().extend(bytes);
                while let Ok(Some(message)) = inbox.next_message() {
                    messages.push((link, Some(message)));
                }
            }
        }
        messages
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let busy = self.busy.iter().filter_map(|link| self.open.get(link)?.1.interest());
        busy.chain([self.readable.interest()])
    }
}

/// What threads hand to the event loop.
pub(super) struct Arrivals<T> {
    queue: (mpsc::Sender<T>, mpsc::Receiver<T>),
    doorbell: (Arc<UnixStream>, UnixStream),
}

impl<T> Arrivals<T> {
    pub fn new() -> io::Result<Self> {
        let (button, bell) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        Ok(Self { queue: mpsc::channel(), doorbell: (Arc::new(button), bell) })
    }

    pub fn sender(&self) -> impl Fn(T) + use<T> {
        let (queue, button) = (self.queue.0.clone(), self.doorbell.0.clone());
        move |value| {
            let _ = queue.send(value);
            let _ = (&*button).write(&[0]);
        }
    }

    pub fn take(&mut self) -> Vec<T> {
        let _ = self.doorbell.1.read_to_end(&mut Vec::new());
        self.queue.1.try_iter().collect()
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.doorbell.1, PollFlags::IN)
    }
}
