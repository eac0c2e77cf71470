//! Making connections, and passing descriptors.
//!
//! A sender passes its inbox to the peer's socket, and is answered with the peer's. Each end does
//! that once, so there is no race when both start at once. A ring is made by its writer, which
//! passes it with its pool.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::bounce::FreeList;
use super::cma::{AddressSpace, Probe};
use super::connection::{Connection, Inbound, Inflow, Outbound};
use super::inbox;
use super::inbox_segment::InboxSegment;
use super::pool::Pool;
use super::ring::Writer;
use super::segment::Segment;
use super::sockets::{Address, Files, Message, Subject};
use super::{ConnectionId, Inbox, Shm};
use crate::fault::Fault;
use crate::peer::{Peer, Peers};
use crate::post::Post;

impl Shm {
    pub fn connection(&self, peer: Peer) -> Option<ConnectionId> {
        self.connection_of.get(&peer).copied()
    }

    pub fn introduce(&mut self, peer: Peer, address: Address) -> ConnectionId {
        *self.connection_of.entry(peer).or_insert_with(|| {
            let is_foreign = peer.0 >= self.job_size;
            let connection =
                Connection::new(peer, address, is_foreign, is_foreign || self.is_small_host);
            if let Some(id) = self.vacant.pop() {
                self.connections[id.index()] = connection;
                return id;
            }
            self.connections.push(connection);
            ConnectionId(self.connections.len() as u32 - 1)
        })
    }

    /// Takes the next step towards a first frame.
    #[cold]
    pub(super) fn connect(&mut self, id: ConnectionId) {
        if self.connections[id.index()].is_permanent { self.offer_ring(id) } else { self.greet(id) }
    }

    fn greet(&mut self, id: ConnectionId) {
        if self.connections[id.index()].is_greeted {
            return;
        }
        if self.inbox.is_none() {
            match InboxSegment::create() {
                Ok((segment, file)) => self.inbox = Some(Inbox::new(segment, file)),
                Err(error) => return self.fail("make a shared-memory inbox", error),
            }
        }
        let file = self.inbox.as_ref().map(|inbox| inbox.file.as_fd());
        let sent = self.send(id, Subject::INBOX, id.0.into(), file.as_slice());
        self.connections[id.index()].is_greeted = self.check_sent(id, sent) == Post::Done;
    }

    /// Answers the peers whose sockets had no room for that. True if it reached any.
    pub(super) fn answer_greetings(&mut self) -> bool {
        let mut waiting = std::mem::take(&mut self.ungreeted);
        let count = waiting.len();
        waiting.retain(|&id| {
            self.greet(id);
            !self.connections[id.index()].is_greeted
        });
        self.ungreeted = waiting;
        self.ungreeted.len() < count
    }

    /// Makes the ring to the peer and passes it, or tries that again.
    pub(super) fn offer_ring(&mut self, id: ConnectionId) {
        if let Err(error) = self.try_offer_ring(id) {
            self.fail("make a shared-memory ring", error);
        }
        self.activate(id);
    }

    fn try_offer_ring(&mut self, id: ConnectionId) -> io::Result<()> {
        let connection = &mut self.connections[id.index()];
        let (segment, file) = match std::mem::replace(&mut connection.outbound, Outbound::None) {
            Outbound::Undelivered(segment, file) => (segment, file),
            _ => Segment::create()?,
        };
        let Connection { is_foreign, is_permanent, .. } = *connection;
        if !is_foreign && self.pool.is_none() {
            self.free = FreeList::new(self.pool.insert(Pool::create()?).0.buffers());
        }
        let pool = self.pool.as_ref().filter(|_| !is_foreign).map(|(_, file)| file.as_fd());
        let files: Vec<_> = [file.as_fd()].into_iter().chain(pool).collect();
        let subject = if is_permanent { Subject::PERMANENT_RING } else { Subject::GRANTED_RING };
        let sent = self.send(id, subject, 0, &files);
        self.connections[id.index()].outbound = match self.check_sent(id, sent) {
            Post::Done if is_permanent => Outbound::Open(Writer::new(segment)),
            Post::Done => Outbound::Offered(Writer::new(segment)),
            Post::Again => Outbound::Undelivered(segment, file),
        };
        Ok(())
    }

    /// Gives the peer a copy of `descriptor`, which it takes by `label`.
    pub fn pass_descriptor(
        &mut self,
        id: ConnectionId,
        label: u64,
        descriptor: BorrowedFd,
    ) -> Post {
        let sent = self.send(id, Subject::DESCRIPTOR, label, &[descriptor]);
        self.check_sent(id, sent)
    }

    pub fn take_descriptor(&mut self, label: u64) -> Option<OwnedFd> {
        self.descriptors.remove(&label)
    }

    fn send(
        &self,
        id: ConnectionId,
        subject: Subject,
        label: u64,
        files: &[BorrowedFd],
    ) -> io::Result<bool> {
        let probe = Probe::new(&self.probe_word);
        let message = Message { from: self.me, reply_to: self.address(), probe, subject, label };
        self.sockets.send(&self.connections[id.index()].address, message, files)
    }

    fn check_sent(&mut self, id: ConnectionId, sent: io::Result<bool>) -> Post {
        let error = match sent {
            Ok(true) => return Post::Done,
            Ok(false) => return Post::Again,
            Err(error) => error,
        };
        let connection = &mut self.connections[id.index()];
        let has_ended = error.kind() == io::ErrorKind::ConnectionRefused;
        // A process of another job, or one that finalizes with this one, may end once it has
        // sent its last message. It does not need the credit that we return for that.
        let is_known = connection.may_end || self.is_draining || connection.is_suspected;
        if !(has_ended && is_known) {
            connection.is_suspected = has_ended;
            self.faults.push(Fault::local_peer(self.me.rank, connection.peer, error));
        }
        // No later try would reach a process that has ended.
        if has_ended { Post::Done } else { Post::Again }
    }

    /// Takes in what waits at the socket. True if there was anything.
    pub(super) fn accept_all(&mut self, peers: &mut Peers) -> bool {
        let mut any = false;
        loop {
            let accepted = match self.sockets.receive() {
                Ok(None) => return self.answer_greetings() || any,
                Ok(Some((message, files))) => self.accept(&message, files, peers),
                Err(error) => Err(error),
            };
            any = true;
            if let Err(error) = accepted {
                self.fail("accept a peer's shared memory", error);
                return any;
            }
        }
    }

    fn accept(
        &mut self,
        message: &Message,
        (file, pool): Files,
        peers: &mut Peers,
    ) -> io::Result<()> {
        if message.subject == Subject::DESCRIPTOR {
            self.descriptors.insert(message.label, file);
            return Ok(());
        }
        let peer = peers.intern(message.from).ok_or(io::ErrorKind::InvalidData)?;
        if self.given_up.contains(&peer) {
            return Ok(());
        }
        let id = self.introduce(peer, message.reply_to);
        let connection = &mut self.connections[id.index()];
        if self.single_copy {
            connection.memory.get_or_insert_with(|| AddressSpace::new(message.probe));
        }
        connection.may_end = connection.is_foreign;
        match (message.subject, &connection.inflow) {
            (Subject::INBOX, _) if !connection.is_foreign => {
                let segment = InboxSegment::open(file.as_fd())?;
                connection.inbox = Some(inbox::Writer::new(segment, message.label as u32));
                self.ungreeted.extend(Some(id).filter(|_| !connection.is_greeted));
                return Ok(());
            }
            (Subject::PERMANENT_RING, _) => {
                self.inbound.push(Inbound::new(Segment::open(file.as_fd())?, peer, id.0, true));
            }
            (Subject::GRANTED_RING, Inflow::Granted) => {
                let segment = Segment::open(file.as_fd())?;
                segment.lease().accept();
                connection.inflow = Inflow::Accepted(segment);
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
        connection.peers_pool = pool.map(|file| Pool::open(file.as_fd())).transpose()?;
        Ok(())
    }
}
