//! Every system call that the network makes, and nothing else: the seam for a simulator.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};
use rustix::net::{RecvFlags, SendFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use socket2::{Domain, Type};

/// What made a [`Poller`] readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Listener(u32),
    Handshake(u32),
    /// The connection to the peer of this number.
    Stream(u32),
    Alarm,
    /// Only there to end a sleep.
    Other,
}

impl Key {
    fn encode(self) -> epoll::EventData {
        let (tag, index) = match self {
            Key::Listener(index) => (0, index),
            Key::Handshake(index) => (1, index),
            Key::Stream(index) => (2, index),
            Key::Alarm => (3, 0),
            Key::Other => (4, 0),
        };
        epoll::EventData::new_u64(tag << 32 | u64::from(index))
    }

    fn decode(data: epoll::EventData) -> Self {
        let index = data.u64() as u32;
        match data.u64() >> 32 {
            0 => Key::Listener(index),
            1 => Key::Handshake(index),
            2 => Key::Stream(index),
            3 => Key::Alarm,
            _ => Key::Other,
        }
    }
}

/// A level-triggered set of descriptors.
#[derive(Debug)]
pub struct Poller(Arc<OwnedFd>);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?)))
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Watches a descriptor that lasts as long as the poller.
    pub fn add(&self, fd: BorrowedFd, key: Key) -> io::Result<()> {
        Ok(epoll::add(self.fd(), fd, key.encode(), epoll::EventFlags::IN)?)
    }

    /// Replaces `keys` with some of those that are ready, without waiting.
    pub fn ready(&self, keys: &mut Vec<Key>) {
        keys.clear();
        let mut events = [MaybeUninit::<epoll::Event>::uninit(); 64];
        if let Ok((events, _)) = epoll::wait(self.fd(), &mut events, Some(&Timespec::default())) {
            keys.extend(events.iter().map(|event| Key::decode(event.data)));
        }
    }
}

/// A nonblocking TCP socket.
#[derive(Debug)]
pub struct Socket {
    inner: socket2::Socket,
    watcher: Option<(Arc<OwnedFd>, Key, bool)>,
}

impl Socket {
    fn new(address: SocketAddr) -> io::Result<Self> {
        let inner =
            socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        // Accepted sockets inherit this from their listener.
        inner.set_tcp_nodelay(true)?;
        Ok(Self { inner, watcher: None })
    }

    /// Listens for the family of `ip` only. The kernel chooses the port if it is 0.
    pub fn listen(ip: IpAddr, port: u16) -> io::Result<(Self, u16)> {
        let address = SocketAddr::new(ip, port);
        let socket = Self::new(address)?;
        // The closed connections of the last job would keep its ports for a minute.
        socket.inner.set_reuse_address(port != 0)?;
        if ip.is_ipv6() {
            socket.inner.set_only_v6(true)?;
        }
        socket.inner.bind(&address.into())?;
        // The kernel lowers this to its own limit.
        socket.inner.listen(i32::MAX)?;
        let bound = socket.inner.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        Ok((socket, bound.port()))
    }

    pub fn accept(&self) -> io::Result<Self> {
        let (inner, _) = self.inner.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        Ok(Self { inner, watcher: None })
    }

    /// Starts connecting. Until that ends a send would block, and then it gives any error.
    pub fn dial(address: SocketAddr) -> io::Result<Self> {
        let socket = Self::new(address)?;
        match socket.inner.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(socket),
        }
    }

    pub fn local_ip(&self) -> Option<IpAddr> {
        Some(self.inner.local_addr().ok()?.as_socket()?.ip())
    }

    /// The number of bytes taken, which is 0 when there is no room.
    #[inline]
    pub fn send(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let sent = match parts {
            [only] => rustix::net::send(&self.inner, only, SendFlags::NOSIGNAL).map_err(Into::into),
            _ => self.inner.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL),
        };
        sent.or_else(zero_if_transient)
    }

    /// The number of bytes received, which is 0 when there are none yet. The end is an error.
    #[inline]
    pub fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        match rustix::net::recv(&self.inner, into, RecvFlags::empty()) {
            Ok((0, _)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed by the peer")),
            Ok((len, _)) => Ok(len),
            Err(errno) => zero_if_transient(errno.into()),
        }
    }

    /// Makes both ends read the end of the stream, after what has already arrived.
    pub fn shut(&self) {
        // It fails only for a connection that has ended already.
        let _ = self.inner.shutdown(Shutdown::Both);
    }

    /// Has `poller` alone report input, and also room for output if `output` is set.
    #[inline]
    pub fn watch(&mut self, poller: &Poller, key: Key, output: bool) -> io::Result<()> {
        let mut flags = epoll::EventFlags::IN;
        flags.set(epoll::EventFlags::OUT, output);
        match &self.watcher {
            Some((old, old_key, old_output)) if Arc::ptr_eq(old, &poller.0) => {
                if (*old_key, *old_output) == (key, output) {
                    return Ok(());
                }
                epoll::modify(poller.fd(), &self.inner, key.encode(), flags)?;
            }
            _ => {
                self.unwatch();
                epoll::add(poller.fd(), &self.inner, key.encode(), flags)?;
            }
        }
        self.watcher = Some((poller.0.clone(), key, output));
        Ok(())
    }

    fn unwatch(&mut self) {
        if let Some((poller, ..)) = self.watcher.take() {
            let _ = epoll::delete(&*poller, &self.inner);
        }
    }
}

impl Drop for Socket {
    /// Closing is not enough to leave a poller while a forked child shares the socket.
    fn drop(&mut self) {
        self.unwatch();
    }
}

fn zero_if_transient(error: io::Error) -> io::Result<usize> {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => Ok(0),
        _ => Err(error),
    }
}

/// Makes a poller readable after a delay.
#[derive(Debug)]
pub struct Alarm {
    fd: OwnedFd,
    is_set: bool,
}

impl Alarm {
    pub fn new(poller: &Poller) -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let fd = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        poller.add(fd.as_fd(), Key::Alarm)?;
        Ok(Self { fd, is_set: false })
    }

    /// Rings after `delay`, unless it is set already.
    #[inline]
    pub fn set(&mut self, delay: Duration) {
        if !self.is_set {
            let time = Itimerspec {
                it_interval: Timespec::default(),
                it_value: delay.try_into().unwrap_or_default(),
            };
            let flags = TimerfdTimerFlags::empty();
            self.is_set = rustix::time::timerfd_settime(&self.fd, flags, &time).is_ok();
        }
    }

    /// Silences it after it has rung.
    pub fn clear(&mut self) {
        let _ = rustix::io::read(&self.fd, &mut [0; 8]);
        self.is_set = false;
    }
}

/// Makes a poller readable at once.
#[derive(Debug)]
pub struct Bell {
    fd: OwnedFd,
    is_ringing: bool,
}

impl Bell {
    pub fn new(poller: &Poller) -> io::Result<Self> {
        let fd = eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)?;
        poller.add(fd.as_fd(), Key::Other)?;
        Ok(Self { fd, is_ringing: false })
    }

    pub fn ring(&mut self) {
        if !self.is_ringing {
            self.is_ringing = rustix::io::write(&self.fd, &1u64.to_ne_bytes()).is_ok();
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_ringing) {
            let _ = rustix::io::read(&self.fd, &mut [0; 8]);
        }
    }
}

/// One address of one of this host's interfaces.
#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub ip: IpAddr,
    pub prefix_len: u8,
    /// In Mb/s, or 0 where the driver does not say.
    pub speed: u32,
    pub is_down: bool,
}

pub fn interfaces() -> io::Result<Vec<Interface>> {
    let describe = |interface: if_addrs::Interface| {
        let attribute = |file| {
            std::fs::read_to_string(format!("/sys/class/net/{}/{file}", interface.name))
                .unwrap_or_default()
        };
        Interface {
            ip: interface.ip(),
            prefix_len: match &interface.addr {
                if_addrs::IfAddr::V4(address) => address.prefixlen,
                if_addrs::IfAddr::V6(address) => address.prefixlen,
            },
            speed: attribute("speed").trim().parse().unwrap_or(0),
            is_down: attribute("operstate").trim() == "down",
            name: interface.name,
        }
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().map(describe).collect())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    if rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()) != Ok(32) {
        io::Read::read_exact(&mut std::fs::File::open("/dev/urandom")?, &mut bytes)?;
    }
    Ok(bytes)
}
