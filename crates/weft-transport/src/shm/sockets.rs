//! The two local sockets of a process: one that takes descriptors, and a doorbell that wakes it.
//!
//! Both are datagram sockets with abstract names. So a process holds two descriptors however many
//! peers it has, and leaves no file behind.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::cma::Probe;
use crate::peer::ProcessName;
use crate::random::random;

/// Where a process's sockets are. Anyone on the host can list the name, but only the job knows
/// the password.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Address {
    name: u64,
    password: [u64; 2],
}

impl Address {
    /// False once its process has ended or finalized. Asking does not wake that.
    pub fn is_open(&self) -> bool {
        let connected =
            datagram_socket().and_then(|it| rustix::net::connect(it, &self.socket('f')));
        connected != Err(Errno::CONNREFUSED)
    }

    /// Built on the stack, since a small send may have to ring a doorbell.
    fn socket(&self, role: char) -> SocketAddrUnix {
        let mut name = [0; "weft-X-0123456789abcdef".len()];
        write!(&mut name[..], "weft-{role}-{:016x}", self.name).expect("the name has that length");
        SocketAddrUnix::new_abstract_name(&name).expect("the name is short")
    }
}

fn datagram_socket() -> Result<OwnedFd, Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)
}

/// What the descriptors of a message are.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Subject(u64);

impl Subject {
    /// One that a layer above takes by the label.
    pub const DESCRIPTOR: Self = Self(0);
    /// The sender's inbox, where the receiver's frames are to bear the label.
    pub const INBOX: Self = Self(1);
    /// The sender's ring to the receiver, and within a job its pool.
    pub const PERMANENT_RING: Self = Self(2);
    pub const GRANTED_RING: Self = Self(3);
}

/// What comes with descriptors.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Message {
    pub from: ProcessName,
    pub reply_to: Address,
    pub probe: Probe,
    pub subject: Subject,
    pub label: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Datagram {
    password: [u64; 2],
    message: Message,
}

/// The one or two descriptors of a message.
pub type Files = (OwnedFd, Option<OwnedFd>);

pub struct Sockets {
    address: Address,
    descriptors: OwnedFd,
    doorbell: OwnedFd,
}

impl Sockets {
    pub fn open() -> io::Result<Self> {
        let address: Address = random();
        let bind = |role| -> io::Result<OwnedFd> {
            let socket = datagram_socket()?;
            rustix::net::bind(&socket, &address.socket(role))?;
            Ok(socket)
        };
        Ok(Self { address, descriptors: bind('f')?, doorbell: bind('d')? })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn descriptors_fd(&self) -> BorrowedFd<'_> {
        self.descriptors.as_fd()
    }

    pub fn doorbell_fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    /// False if the kernel's queues are full for now.
    pub fn send(
        &self,
        to: &Address,
        message: Message,
        descriptors: &[BorrowedFd],
    ) -> io::Result<bool> {
        let datagram = Datagram { password: to.password, message };
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let data = [IoSlice::new(datagram.as_bytes())];
        let target = to.socket('f');
        match rustix::net::sendmsg_addr(
            &self.descriptors,
            &target,
            &data,
            &mut control,
            SendFlags::NOSIGNAL,
        ) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN | Errno::INTR | Errno::NOBUFS | Errno::TOOMANYREFS) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// The next message that knows the password. Strays are dropped.
    pub fn receive(&self) -> io::Result<Option<(Message, Files)>> {
        // Bounded, so that a flood of strays cannot keep the engine locked.
        for _ in 0..64 {
            let mut datagram = Datagram::new_zeroed();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let data = &mut [IoSliceMut::new(datagram.as_mut_bytes())];
            let received = match rustix::net::recvmsg(
                &self.descriptors,
                data,
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            ) {
                Err(Errno::AGAIN | Errno::INTR) => break,
                received => received?,
            };
            let files = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut files) => Some((files.next()?, files.next())),
                _ => None,
            });
            if received.bytes != size_of::<Datagram>() || datagram.password != self.address.password
            {
                continue;
            }
            if received.flags.contains(ReturnFlags::CTRUNC) {
                return Err(Errno::MFILE.into());
            }
            if let Some(files) = files {
                return Ok(Some((datagram.message, files)));
            }
        }
        Ok(None)
    }

    /// A failure needs no handling: the peer has gone, or its doorbell is readable already.
    #[cold]
    pub fn ring_doorbell(&self, peer: &Address) {
        let name = peer.socket('d');
        let ring = |from: &OwnedFd| rustix::net::sendto(from, &[], SendFlags::NOSIGNAL, &name);
        // A datagram counts against its sender's socket until it is read, which allows a few hundred.
        if ring(&self.doorbell) == Err(Errno::AGAIN) {
            let _ = datagram_socket().and_then(|spare| ring(&spare));
        }
    }

    /// Empties our own doorbell, and says whether it had rung.
    pub fn drain_doorbell(&self) -> bool {
        let take = || rustix::net::recv(&self.doorbell, &mut [0u8; 0], RecvFlags::empty()).is_ok();
        (0..1024).take_while(|_| take()).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doorbells_that_nobody_has_answered_do_not_silence_the_next() {
        let [sender, others @ .., last] = [(); 100].map(|()| Sockets::open().unwrap());
        for other in &others {
            (0..10).for_each(|_| sender.ring_doorbell(&other.address()));
        }
        sender.ring_doorbell(&last.address());
        assert!(last.drain_doorbell());
    }

    #[test]
    fn only_a_message_with_the_password_gets_in() {
        let (sender, receiver) = (Sockets::open().unwrap(), Sockets::open().unwrap());
        let guessed = Address { password: [1, 2], ..receiver.address() };
        for (address, label) in [(guessed, 1), (receiver.address(), 2)] {
            let message = Message { label, ..Message::new_zeroed() };
            assert!(sender.send(&address, message, &[sender.doorbell_fd()]).unwrap());
        }
        assert_eq!(receiver.receive().unwrap().unwrap().0.label, 2);
        assert!(receiver.receive().unwrap().is_none());
    }
}
