//! An epoll set, so that the cost of a wait does not grow with the ranks.

use std::collections::HashMap;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

const CHUNK: usize = weft_pmi::watch::MAX_PACKET_SIZE;
/// `recvmsg` needs a buffer that has been written to, and each page of that costs a fault.
const SOCKET_CHUNK: usize = 4096;

/// Readable descriptors, each with a label.
pub(crate) struct PollSet<L> {
    epoll: OwnedFd,
    sources: HashMap<u64, (L, OwnedFd)>,
    buffer: Vec<u8>,
    /// For a set of sockets: the descriptors that came with the last read.
    pub passed_fds: Option<Vec<OwnedFd>>,
}

impl<L: Copy + PartialEq> PollSet<L> {
    pub fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Self {
            epoll,
            sources: HashMap::new(),
            buffer: Vec::with_capacity(CHUNK),
            passed_fds: None,
        })
    }

    /// For stream sockets that may carry descriptors.
    pub fn of_sockets() -> io::Result<Self> {
        Ok(Self { passed_fds: Some(Vec::new()), ..Self::new()? })
    }

    /// Returns the key for [`PollSet::get`], which holds until the descriptor's end is read.
    pub fn add(&mut self, label: L, fd: OwnedFd) -> io::Result<u64> {
        let key = fd.as_raw_fd() as u64;
        rustix::io::ioctl_fionbio(&fd, true)?;
        epoll::add(&self.epoll, &fd, epoll::EventData::new_u64(key), epoll::EventFlags::IN)?;
        self.sources.insert(key, (label, fd));
        Ok(key)
    }

    pub fn get(&self, key: u64, label: L) -> Option<&OwnedFd> {
        self.sources.get(&key).filter(|source| source.0 == label).map(|source| &source.1)
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.epoll, PollFlags::IN)
    }

    /// Reads from one ready descriptor; they take turns. No bytes mean that it has ended.
    pub fn read_any(&mut self) -> Option<(L, Vec<u8>)> {
        let mut space = [MaybeUninit::uninit(); 1];
        let (events, _) = epoll::wait(&self.epoll, &mut space, Some(&Timespec::default())).ok()?;
        let key = events.first()?.data.u64();
        let label = self.sources.get(&key)?.0;
        Some((label, self.read(key, label)?))
    }

    pub fn read(&mut self, key: u64, label: L) -> Option<Vec<u8>> {
        let (_, fd) = self.sources.get(&key).filter(|source| source.0 == label)?;
        self.buffer.clear();
        let outcome = match &mut self.passed_fds {
            Some(passed_fds) => {
                self.buffer.resize(SOCKET_CHUNK, 0);
                receive(fd, &mut self.buffer, passed_fds)
            }
            None => rustix::io::read(fd, spare_capacity(&mut self.buffer)),
        };
        match outcome {
            Ok(count @ 1..) => Some(self.buffer[..count].to_vec()),
            Err(Errno::AGAIN | Errno::INTR) => None,
            // The other end closed with something unread. What it had sent still follows.
            Err(Errno::CONNRESET) => self.read(key, label),
            // A pseudo-terminal ends with an error.
            Ok(0) | Err(_) => {
                let _ = epoll::delete(&self.epoll, fd);
                self.sources.remove(&key);
                Some(Vec::new())
            }
        }
    }
}

fn receive(
    socket: &OwnedFd,
    buffer: &mut [u8],
    passed_fds: &mut Vec<OwnedFd>,
) -> Result<usize, Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let data = &mut [IoSliceMut::new(buffer)];
    let received = rustix::net::recvmsg(socket, data, &mut control, RecvFlags::CMSG_CLOEXEC)?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            passed_fds.extend(descriptors);
        }
    }
    Ok(received.bytes)
}
