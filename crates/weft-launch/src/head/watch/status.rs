//! Both ends of `weft status`.
//!
//! Each `mpirun` and each monitor listens on a local socket with an abstract name, so that no file
//! can be left behind.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::stacks::ANSWER_TIMEOUT;
use crate::system::is_own_user;

const IO_TIMEOUT: Duration = Duration::from_secs(5);
/// A client sends one byte as soon as it has connected: whether it wants the stacks.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

fn name_start() -> String {
    format!("weft-status-{}-", rustix::process::geteuid().as_raw())
}

fn address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{}{pid}", name_start()))
}

pub(crate) struct Listener(UnixListener);

impl Listener {
    pub fn open() -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&address(std::process::id())?)?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.0, PollFlags::IN)
    }

    /// Also says whether the client wants the stacks.
    pub fn accept(&self) -> Option<(UnixStream, bool)> {
        let mut client = self.0.accept().ok().map(|(client, _)| client).filter(is_own_user)?;
        let mut request = [0];
        client.set_read_timeout(Some(REQUEST_TIMEOUT)).ok()?;
        let _ = client.read_exact(&mut request);
        Some((client, request != [0]))
    }
}

/// On a thread of its own, so that a client that does not read cannot hold the job up.
pub(super) fn answer(client: OwnedFd, text: String) {
    let _ = std::thread::Builder::new().spawn(move || {
        set_socket_timeout(&client, Timeout::Send, Some(IO_TIMEOUT))?;
        File::from(client).write_all(text.as_bytes())
    });
}

/// What the job of the `mpirun` or monitor with this process id is doing, or each job of this user
/// on this host.
pub fn statuses(pid: Option<u32>, wants_stacks: bool) -> io::Result<Vec<String>> {
    let ask = |pid| ask(pid, wants_stacks);
    let explain = |pid, error| {
        io::Error::other(format!("process {pid} is no running mpirun or monitor of yours: {error}"))
    };
    if let Some(pid) = pid {
        return Ok(vec![ask(pid).map_err(|error| explain(pid, error))?]);
    }
    let sockets = std::fs::read("/proc/net/unix")?;
    let start = format!(" @{}", name_start());
    let pid = |line: &str| line.split_once(&start)?.1.parse().ok();
    let pids: BTreeSet<u32> = String::from_utf8_lossy(&sockets).lines().filter_map(pid).collect();
    let status = |pid| match ask(pid) {
        Ok(text) => Some(text),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            Some(format!("process {pid}: {error}\n"))
        }
        // It has ended meanwhile.
        Err(_) => None,
    };
    // All at once, or each stopped job would add its wait.
    std::thread::scope(|scope| {
        let start = |pid| std::thread::Builder::new().spawn_scoped(scope, move || status(pid));
        let asking = pids.into_iter().map(start).collect::<io::Result<Vec<_>>>()?;
        Ok(asking.into_iter().filter_map(|thread| thread.join().ok()?).collect())
    })
}

fn ask(pid: u32, wants_stacks: bool) -> io::Result<String> {
    let mut socket = UnixStream::connect_addr(&address(pid)?)?;
    if !is_own_user(&socket) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    socket.write_all(&[wants_stacks.into()])?;
    let for_stacks = if wants_stacks { ANSWER_TIMEOUT } else { Duration::ZERO };
    socket.set_read_timeout(Some(IO_TIMEOUT + for_stacks))?;
    match io::read_to_string(socket) {
        Ok(text) if text.is_empty() => Err(io::Error::other("its job is ending")),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::new(io::ErrorKind::TimedOut, "it does not answer, and may be stopped"))
        }
        outcome => outcome,
    }
}
