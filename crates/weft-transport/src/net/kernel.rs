//! Every system call that the network makes, and nothing else.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{Resource, getrlimit};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use socket2::{Domain, TcpKeepalive, Type};
use weft_limits::above_select_range;

use super::black_hole::SAFE_MSS;
use super::liveness::KEEPALIVE;
use super::os::{Backlog, Interface, Key, Os, Reservation, Set, Socket};
use crate::random::try_random;

/// After an unanswered keepalive, the kernel probes this often, this many times in all.
const KEEPALIVE_RETRIES: (Duration, u32) = (Duration::from_secs(1), 6);

/// The epoll descriptor of each [`Set`].
type Sets = Arc<[OwnedFd; 2]>;

pub struct Kernel {
    sets: Sets,
    timer: OwnedFd,
    timer_is_set: bool,
    doorbell: OwnedFd,
    doorbell_is_set: bool,
    mss: Option<u32>,
}

struct TcpSocket {
    inner: socket2::Socket,
    sets: Sets,
    watcher: Option<(Set, Key, bool)>,
}

fn encode(key: Key) -> epoll::EventData {
    let (tag, index) = match key {
        Key::Listener(index) => (0, index),
        Key::Handshake(index) => (1, index),
        Key::Stream(index) => (2, index),
        Key::Timer => (3, 0),
        Key::Other => (4, 0),
    };
    epoll::EventData::new_u64(tag << 32 | u64::from(index))
}

fn decode(data: epoll::EventData) -> Key {
    let index = data.u64() as u32;
    match data.u64() >> 32 {
        0 => Key::Listener(index),
        1 => Key::Handshake(index),
        2 => Key::Stream(index),
        3 => Key::Timer,
        _ => Key::Other,
    }
}

impl Kernel {
    pub fn new() -> io::Result<Self> {
        // Each peer takes a descriptor, and only Weft's own launcher has raised the limit.
        weft_limits::raise_open_files(weft_limits::MANY_FILES);
        let new_set = || epoll::create(epoll::CreateFlags::CLOEXEC);
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let kernel = Self {
            sets: Arc::new([new_set()?, new_set()?]),
            timer: rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?,
            timer_is_set: false,
            doorbell: eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)?,
            doorbell_is_set: false,
            mss: None,
        };
        let (control, input) = (kernel.fd(Set::Control), epoll::EventFlags::IN);
        epoll::add(control, &kernel.timer, encode(Key::Timer), input)?;
        kernel.add(Set::Data, kernel.doorbell.as_fd())?;
        Ok(kernel)
    }

    fn socket(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let inner =
            socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        // Accepted sockets inherit these from their listener.
        inner.set_tcp_nodelay(true)?;
        let (interval, count) = KEEPALIVE_RETRIES;
        let keepalive =
            TcpKeepalive::new().with_time(KEEPALIVE).with_interval(interval).with_retries(count);
        // Some sandboxes have no keepalives.
        let _ = inner.set_tcp_keepalive(&keepalive);
        Ok(TcpSocket::new(inner, &self.sets))
    }
}

impl Os for Kernel {
    fn fd(&self, set: Set) -> BorrowedFd<'_> {
        self.sets[set as usize].as_fd()
    }

    fn add(&self, set: Set, fd: BorrowedFd) -> io::Result<()> {
        Ok(epoll::add(self.fd(set), fd, encode(Key::Other), epoll::EventFlags::IN)?)
    }

    fn ready(&self, set: Set, keys: &mut Vec<Key>) {
        keys.clear();
        let mut events = [MaybeUninit::<epoll::Event>::uninit(); 64];
        let at_once = Timespec::default();
        if let Ok((events, _)) = epoll::wait(self.fd(set), &mut events, Some(&at_once)) {
            keys.extend(events.iter().map(|event| decode(event.data)));
        }
    }

    fn set_timer(&mut self, delay: Duration) {
        if !self.timer_is_set {
            let time = Itimerspec {
                it_interval: Timespec::default(),
                it_value: delay.try_into().unwrap_or_default(),
            };
            let flags = TimerfdTimerFlags::empty();
            self.timer_is_set = rustix::time::timerfd_settime(&self.timer, flags, &time).is_ok();
        }
    }

    fn clear_timer(&mut self) {
        let _ = rustix::io::read(&self.timer, &mut [0; 8]);
        self.timer_is_set = false;
    }

    fn ring_doorbell(&mut self) {
        if !self.doorbell_is_set {
            self.doorbell_is_set = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes()).is_ok();
        }
    }

    fn clear_doorbell(&mut self) {
        if std::mem::take(&mut self.doorbell_is_set) {
            let _ = rustix::io::read(&self.doorbell, &mut [0; 8]);
        }
    }

    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn Socket>, u16)> {
        let socket = self.socket(address)?;
        // The closed connections of the last job would keep its ports for a minute.
        socket.inner.set_reuse_address(address.port() != 0)?;
        if address.is_ipv6() {
            socket.inner.set_only_v6(true)?;
        }
        socket.inner.bind(&address.into())?;
        // The kernel lowers this to its own limit.
        socket.inner.listen(i32::MAX)?;
        let bound = socket.inner.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        Ok((Box::new(socket), bound.port()))
    }

    fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Socket>> {
        let socket = self.socket(address)?;
        if self.mss.is_some() {
            socket.set_mss(self.mss);
        }
        match socket.inner.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(Box::new(socket)),
        }
    }

    fn set_mss(&mut self, bytes: Option<u32>) {
        self.mss = bytes;
    }

    fn reserve(&self, name: u64) -> io::Result<Reservation> {
        Ok(Box::new(above_select_range(UnixDatagram::bind_addr(&abstract_name(name)?)?.into())))
    }

    fn is_reserved(&self, name: u64) -> bool {
        let probe = || UnixDatagram::unbound()?.connect_addr(&abstract_name(name)?);
        probe().is_ok()
    }

    fn spare_files(&self) -> usize {
        let open = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        let most = getrlimit(Resource::Nofile).current;
        most.map_or(usize::MAX, |most| most as usize).saturating_sub(open)
    }

    fn interfaces(&self) -> io::Result<Vec<Interface>> {
        interfaces()
    }

    fn host_name(&self) -> String {
        host_name()
    }

    fn random(&self) -> io::Result<[u8; 32]> {
        try_random()
    }
}

impl Socket for TcpSocket {
    fn accept(&self) -> io::Result<Box<dyn Socket>> {
        let (inner, _) = self.inner.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        Ok(Box::new(Self::new(inner, &self.sets)))
    }

    fn local_ip(&self) -> Option<IpAddr> {
        Some(self.inner.local_addr().ok()?.as_socket()?.ip())
    }

    fn peer_ip(&self) -> Option<IpAddr> {
        Some(self.inner.peer_addr().ok()?.as_socket()?.ip())
    }

    fn send(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let sent = match parts {
            [only] => rustix::net::send(&self.inner, only, SendFlags::NOSIGNAL).map_err(Into::into),
            _ => self.inner.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL),
        };
        sent.or_else(zero_if_transient)
    }

    fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        match rustix::net::recv(&self.inner, into, RecvFlags::empty()) {
            Ok((0, _)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed by the peer")),
            Ok((len, _)) => Ok(len),
            Err(errno) => zero_if_transient(errno.into()),
        }
    }

    fn shutdown(&self) {
        // It fails only for a connection that has ended already.
        let _ = self.inner.shutdown(Shutdown::Both);
    }

    fn watch(&mut self, set: Set, key: Key, output: bool) -> io::Result<()> {
        let mut flags = epoll::EventFlags::IN;
        flags.set(epoll::EventFlags::OUT, output);
        match self.watcher {
            Some(old) if old == (set, key, output) => return Ok(()),
            Some((old_set, ..)) if old_set == set => {
                epoll::modify(&self.sets[set as usize], &self.inner, encode(key), flags)?
            }
            _ => {
                self.unwatch();
                epoll::add(&self.sets[set as usize], &self.inner, encode(key), flags)?;
            }
        }
        self.watcher = Some((set, key, output));
        Ok(())
    }

    fn unwatch(&mut self) {
        if let Some((set, ..)) = self.watcher.take() {
            let _ = epoll::delete(&self.sets[set as usize], &self.inner);
        }
    }

    fn set_keepalive(&self, is_on: bool) {
        let _ = self.inner.set_keepalive(is_on);
    }

    fn segments_received(&self) -> Option<u32> {
        // It stays 0 before Linux 4.2, and if the call fails.
        Some(self.info().tcpi_segs_in).filter(|&segments| segments > 0)
    }

    fn set_mss(&self, bytes: Option<u32>) {
        // With 0 the kernel chooses. A refusal leaves the stall, which is then found again.
        let _ = self.inner.set_tcp_mss(bytes.unwrap_or(0));
    }

    fn backlog(&self) -> Option<Backlog> {
        let info = self.info();
        // A segment that is dropped on this host, as by a veth, is never resent, since it never left.
        // The window shows that case, from Linux 5.4.
        let has_room = info.tcpi_retransmits > 0 || info.tcpi_snd_wnd >= info.tcpi_snd_mss;
        (has_room && info.tcpi_snd_mss.min(self.unacknowledged_bytes()) > SAFE_MSS)
            .then_some(Backlog { mtu: info.tcpi_pmtu, bytes_acked: info.tcpi_bytes_acked })
    }
}

impl TcpSocket {
    fn unacknowledged_bytes(&self) -> u32 {
        let mut bytes: libc::c_int = 0;
        // SAFETY: this request, which is SIOCOUTQ on a socket, writes one int.
        unsafe { libc::ioctl(self.inner.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes as u32
    }

    fn info(&self) -> libc::tcp_info {
        // SAFETY: the structure is integers, for which zero is valid.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (fd, mut len) = (self.inner.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the kernel writes at most `len` bytes.
        unsafe {
            libc::getsockopt(
                fd,
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                (&raw mut info).cast(),
                &mut len,
            )
        };
        info
    }

    fn new(inner: socket2::Socket, sets: &Sets) -> Self {
        let inner = above_select_range(inner.into()).into();
        Self { inner, sets: sets.clone(), watcher: None }
    }
}

impl Drop for TcpSocket {
    /// Closing is not enough to leave a set while a forked child shares the socket.
    fn drop(&mut self) {
        self.unwatch();
    }
}

/// Such a name belongs to a network namespace, as a host does, and ends with its socket.
fn abstract_name(name: u64) -> io::Result<unix::SocketAddr> {
    unix::SocketAddr::from_abstract_name(format!("weft-mark-{name:016x}"))
}

fn zero_if_transient(error: io::Error) -> io::Result<usize> {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => Ok(0),
        _ => Err(error),
    }
}

/// This host's, once for each address.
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
