//! Connecting groups that are already running, and disconnecting them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::net::SocketType;
use weft_transport::random;

use super::hosts::{common_host, needs_network, open_to_other_hosts};
use super::port::{self, Ports};
use super::stream::Stream;
use crate::comm::{Comm, RemoteLeader};
use crate::info::Info;
use crate::process::{BufferOwner, Process};
use crate::{Result, error};

/// `MPI_Comm_accept`. Only `root` calls `port_name`; an error from it fails the whole group.
pub fn accept<'a>(
    comm: &Comm,
    root: usize,
    ports: &Ports,
    port_name: impl FnOnce() -> Result<&'a [u8]>,
) -> Result<Arc<Comm>> {
    connect_groups(comm, root, || ports.accept(comm, port_name()?))
}

/// `MPI_Comm_connect`. Only `root` calls `arguments`, for the port's name and the hints.
pub fn connect<'a>(
    comm: &Comm,
    root: usize,
    arguments: impl FnOnce() -> Result<(&'a [u8], Info)>,
) -> Result<Arc<Comm>> {
    connect_groups(comm, root, || {
        let (port_name, info) = arguments()?;
        let hinted =
            info.parse("timeout").and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let default = Duration::from_secs(comm.process().settings().launch.connect_timeout.into());
        port::connect(comm.process(), port_name, hinted.unwrap_or(default))
    })
}

/// `MPI_Comm_join`: connects to the process at the other end of `socket`, and leaves the socket
/// with nothing in it.
pub fn join(process: &Arc<Process>, socket: BorrowedFd) -> Result<Arc<Comm>> {
    if rustix::net::sockopt::socket_type(socket) != Ok(SocketType::STREAM) {
        return Err(error!(Arg, "fd is {}, which is not a stream socket", socket.as_raw_fd()));
    }
    connect_groups(&Comm::own(process), 0, || Ok(socket))
}

/// If one group fails, its leader drops the socket, and that fails the other.
fn connect_groups<S: AsFd>(
    comm: &Comm,
    root: usize,
    open: impl FnOnce() -> Result<S>,
) -> Result<Arc<Comm>> {
    comm.require_intra()?;
    let process = comm.process();
    let exchange = |socket: &S, ours: &[u8]| {
        let stream = Stream { process, socket: socket.as_fd() };
        stream
            .exchange(ours)
            .map_err(|cause| error!(Port, "cannot talk to the other group's leader: {cause}"))
    };
    let malformed = || error!(Port, "the other group's leader sent a malformed handshake");

    let our_host = common_host(comm)?;
    let mut socket = None;
    let compare_hosts = || {
        let theirs = exchange(socket.insert(open()?), &our_host.to_le_bytes())?;
        Ok(needs_network(our_host, u64::from_le_bytes(theirs.try_into().map_err(|_| malformed())?)))
    };
    let is_needed = (comm.rank() == root).then(compare_hosts).unwrap_or(Ok(false));
    open_to_other_hosts(comm, root, is_needed)?;

    comm.join(root, || {
        let socket = socket.expect("the root has opened it, or the whole group has failed");
        let our_half: u64 = random();
        let ours = [&our_half.to_le_bytes()[..], &process.peers.contact(process.me())?].concat();
        let theirs = exchange(&socket, &ours)?;
        let (their_half, contact) = theirs.split_first_chunk().ok_or_else(malformed)?;
        let tag = our_half ^ u64::from_le_bytes(*their_half);
        let other = process.peers.import(contact)?;
        // Until the other leader has imported our contact, it may be closing an earlier connection.
        exchange(&socket, &[])?;
        Ok(RemoteLeader::new(other, &tag.to_le_bytes()))
    })
}

/// `MPI_Comm_disconnect`: returns once no member has any traffic left on `comm`, so that each may
/// end without the others.
pub fn disconnect(comm: &Comm) -> Result<()> {
    let (process, context) = (comm.process(), comm.team().context());
    process.buffers.detach(BufferOwner::Comm(context));
    process.requests.wait_for_freed(context);
    process.progress.block_on(comm.team().begin().barrier())
}
