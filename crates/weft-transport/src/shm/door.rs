//! The two local sockets of a process: a door for descriptors, and a bell that wakes it.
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

use super::cross_memory::Beacon;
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
            datagram_socket().and_then(|it| rustix::net::connect(it, &self.socket("door")));
        connected != Err(Errno::CONNREFUSED)
    }

    /// Built on the stack, since a small send may have to ring a bell.
    fn socket(&self, role: &str) -> SocketAddrUnix {
        let mut name = [0; "weft-role-0123456789abcdef".len()];
        write!(&mut name[..], "weft-{role}-{:016x}", self.name).expect("a role has four letters");
        SocketAddrUnix::new_abstract_name(&name).expect("the name is short")
    }
}

fn datagram_socket() -> Result<OwnedFd, Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)
}

/// What comes with a descriptor.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Letter {
    pub from: ProcessName,
    pub reply_to: Address,
    pub beacon: Beacon,
    /// 1 if the descriptor is the sender's ring to us; 0 if it is a layer above's, under `label`.
    pub is_ring: u64,
    pub label: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Datagram {
    password: [u64; 2],
    letter: Letter,
}

pub struct Door {
    address: Address,
    door: OwnedFd,
    bell: OwnedFd,
}

impl Door {
    pub fn open() -> io::Result<Self> {
        let address: Address = random();
        let bind = |role| -> io::Result<OwnedFd> {
            let socket = datagram_socket()?;
            rustix::net::bind(&socket, &address.socket(role))?;
            Ok(socket)
        };
        Ok(Self { address, door: bind("door")?, bell: bind("bell")? })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn door_fd(&self) -> BorrowedFd<'_> {
        self.door.as_fd()
    }

    pub fn bell_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    /// False if the kernel's queues are full for now.
    pub fn send(&self, to: &Address, letter: Letter, descriptor: BorrowedFd) -> io::Result<bool> {
        let datagram = Datagram { password: to.password, letter };
        let descriptors = [descriptor];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let data = [IoSlice::new(datagram.as_bytes())];
        let target = to.socket("door");
        match rustix::net::sendmsg_addr(
            &self.door,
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

    /// The next letter that knows the password. Strays are dropped.
    pub fn receive(&self) -> io::Result<Option<(Letter, OwnedFd)>> {
        // Bounded, so that a flood of strays cannot keep the engine locked.
        for _ in 0..64 {
            let mut datagram = Datagram::new_zeroed();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let data = &mut [IoSliceMut::new(datagram.as_mut_bytes())];
            let received =
                match rustix::net::recvmsg(&self.door, data, &mut control, RecvFlags::CMSG_CLOEXEC)
                {
                    Err(Errno::AGAIN | Errno::INTR) => break,
                    received => received?,
                };
            let descriptor = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            if received.bytes != size_of::<Datagram>() || datagram.password != self.address.password
            {
                continue;
            }
            match descriptor {
                Some(descriptor) => return Ok(Some((datagram.letter, descriptor))),
                None if received.flags.contains(ReturnFlags::CTRUNC) => {
                    return Err(Errno::MFILE.into());
                }
                None => {}
            }
        }
        Ok(None)
    }

    /// A failure needs no handling: the peer has gone, or its bell is ringing already.
    #[cold]
    pub fn ring(&self, peer: &Address) {
        let _ = rustix::net::sendto(&self.bell, &[], SendFlags::NOSIGNAL, &peer.socket("bell"));
    }

    /// Quiets our own bell, and says whether it had rung.
    pub fn silence(&self) -> bool {
        let take = || rustix::net::recv(&self.bell, &mut [0u8; 0], RecvFlags::empty()).is_ok();
        (0..1024).take_while(|_| take()).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_letter_with_the_password_gets_in() {
        let (sender, receiver) = (Door::open().unwrap(), Door::open().unwrap());
        let guessed = Address { password: [1, 2], ..receiver.address() };
        for (address, label) in [(guessed, 1), (receiver.address(), 2)] {
            let letter = Letter { label, ..Letter::new_zeroed() };
            assert!(sender.send(&address, letter, sender.bell_fd()).unwrap());
        }
        assert_eq!(receiver.receive().unwrap().unwrap().0.label, 2);
        assert!(receiver.receive().unwrap().is_none());
    }
}
