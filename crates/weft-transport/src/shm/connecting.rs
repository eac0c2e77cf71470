//! Making connections, and passing descriptors.
//!
//! A sender makes a ring on its first message, and passes that and its pool to the receiver's socket.
//! It needs no answer, and each direction has its own ring, so there is no race when both sides
//! start at once.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::bounce::FreeList;
use super::cma::{AddressSpace, Probe};
use super::connection::{Connection, Inbound};
use super::pool::Pool;
use super::ring::{Reader, Writer};
use super::segment::Segment;
use super::sockets::{Address, Files, Message};
use super::{ConnectionId, Shm};
use crate::fault::Fault;
use crate::peer::{Peer, Peers};
use crate::post::Post;

impl Shm {
    pub fn connection(&self, peer: Peer) -> Option<ConnectionId> {
        self.connection_of.get(&peer).copied()
    }

    pub fn introduce(&mut self, peer: Peer, address: Address) -> ConnectionId {
        *self.connection_of.entry(peer).or_insert_with(|| {
            let connection = Connection::new(peer, address, peer.0 >= self.job_size);
            if let Some(id) = self.vacant.pop() {
                self.connections[id.index()] = connection;
                return id;
            }
            self.connections.push(connection);
            ConnectionId(self.connections.len() as u32 - 1)
        })
    }

    #[cold]
    pub(super) fn connect(&mut self, id: ConnectionId) {
        if let Err(error) = self.try_connect(id) {
            self.fail("make a shared-memory ring", error);
        }
    }

    fn try_connect(&mut self, id: ConnectionId) -> io::Result<()> {
        let connection = &mut self.connections[id.index()];
        let (segment, file) = connection.undelivered.take().map_or_else(Segment::create, Ok)?;
        let shares_pool = !connection.is_foreign;
        if shares_pool && self.pool.is_none() {
            self.free = FreeList::new(self.pool.insert(Pool::create()?).0.buffers());
        }
        let pool = self.pool.as_ref().filter(|_| shares_pool).map(|(_, file)| file.as_fd());
        let files: Vec<_> = [file.as_fd()].into_iter().chain(pool).collect();
        let sent =
            self.sockets.send(&self.connections[id.index()].address, self.message(None), &files);
        match self.check_sent(id, sent) {
            Post::Done => self.connections[id.index()].outbound = Some(Writer::new(segment)),
            Post::Again => self.connections[id.index()].undelivered = Some((segment, file)),
        }
        Ok(())
    }

    /// Gives the peer a copy of `descriptor`, which it takes by `label`.
    pub fn pass_descriptor(
        &mut self,
        id: ConnectionId,
        label: u64,
        descriptor: BorrowedFd,
    ) -> Post {
        let address = &self.connections[id.index()].address;
        let sent = self.sockets.send(address, self.message(Some(label)), &[descriptor]);
        self.check_sent(id, sent)
    }

    pub fn take_descriptor(&mut self, label: u64) -> Option<OwnedFd> {
        self.descriptors.remove(&label)
    }

    fn message(&self, label: Option<u64>) -> Message {
        Message {
            from: self.me,
            reply_to: self.address(),
            probe: Probe::new(&self.probe_word),
            is_ring: label.is_none().into(),
            label: label.unwrap_or_default(),
        }
    }

    fn check_sent(&mut self, id: ConnectionId, sent: io::Result<bool>) -> Post {
        let connection = &self.connections[id.index()];
        match sent {
            Ok(true) => return Post::Done,
            Ok(false) => {}
            // A process of another job, or one that finalizes with this one, may end once it has
            // sent its last message. It does not need the credit that we return for that.
            Err(error)
                if (connection.may_end || self.is_draining)
                    && error.kind() == io::ErrorKind::ConnectionRefused =>
            {
                return Post::Done;
            }
            Err(error) => {
                self.fault = Some(Fault::local_peer(self.me.rank, connection.peer, error))
            }
        }
        Post::Again
    }

    pub(super) fn accept(
        &mut self,
        message: &Message,
        (file, pool): Files,
        peers: &mut Peers,
    ) -> io::Result<()> {
        if message.is_ring == 0 {
            self.descriptors.insert(message.label, file);
            return Ok(());
        }
        let peer = peers.intern(message.from).ok_or(io::ErrorKind::InvalidData)?;
        let reader = Reader::new(Segment::open(file.as_fd())?);
        let id = self.introduce(peer, message.reply_to);
        let connection = &mut self.connections[id.index()];
        connection.peers_pool = pool.map(|file| Pool::open(file.as_fd())).transpose()?;
        connection.memory = self.single_copy.then(|| AddressSpace::new(message.probe));
        connection.may_end = connection.is_foreign;
        self.inbound.push(Inbound { reader, peer, connection: id.0 });
        Ok(())
    }
}
