//! Ports, at both ends.
//!
//! A port is a TCP listener of its own, and not an address in the engine. A contact is too long for
//! a port's name; and a name that has gone stale must give an error, where the engine would end the
//! job over a peer that it cannot reach.
//!
//! The client sends its key, and waits. An accept sends the server's key to one client, which
//! acknowledges it. A client that has timed out has closed its socket, and the accept tries the next.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use if_addrs::{IfAddr, Interface};
use weft_limits::{explain, is_shortage};
use weft_transport::net::listen_on_all;
use weft_transport::random;

use super::hosts::this_host;
use super::port_name::PortName;
use super::stream::Stream;
use crate::comm::Comm;
use crate::mutex::lock;
use crate::process::Process;
use crate::{Result, error};

/// Connections that have not sent the key yet. Past this, the oldest is dropped.
const MAX_UNAUTHENTICATED: usize = 64;
const TIME_PER_ADDRESS: Duration = Duration::from_secs(4);

struct Port {
    name: PortName,
    listener: TcpListener,
    unauthenticated: VecDeque<TcpStream>,
}

impl Port {
    /// The longest-waiting connection that has sent the key, if there is one.
    fn next_client(&mut self) -> io::Result<Option<TcpStream>> {
        match self.listener.accept() {
            Ok((socket, _)) => {
                socket.set_nonblocking(true)?;
                socket.set_nodelay(true)?;
                self.unauthenticated.push_back(socket);
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(error);
            }
            // Nobody is there, or that one connection has failed.
            Err(_) => {}
        }
        let mut client = None;
        for mut socket in std::mem::take(&mut self.unauthenticated) {
            let mut key = [0; 16];
            let is_incomplete = match socket.peek(&mut key) {
                _ if client.is_some() => true,
                Ok(count) => (1..key.len()).contains(&count),
                Err(error) => error.kind() == io::ErrorKind::WouldBlock,
            };
            if is_incomplete {
                self.unauthenticated.push_back(socket);
            } else if socket.read_exact(&mut key).is_ok()
                && u128::from_le_bytes(key) == self.name.client_key
            {
                client = Some(socket);
            }
        }
        self.unauthenticated
            .drain(..self.unauthenticated.len().saturating_sub(MAX_UNAUTHENTICATED));
        Ok(client)
    }
}

/// The ports that a process has open.
#[derive(Default)]
pub struct Ports(Mutex<Vec<Port>>);

impl Ports {
    /// Returns the new port's name.
    pub fn open(&self, process: &Process) -> Result<String> {
        let failed = |cause| error!(Port, "cannot open a port: {}", explain(&cause));
        let tcp = &process.settings().tcp;
        let listener =
            weft_settings::Ports::listen_within(tcp.tcp_ports, listen_on_all).map_err(failed)?;
        let local = listener.local_addr().map_err(failed)?;
        let mut addresses: Vec<IpAddr> = interfaces()
            .iter()
            .filter(|own| tcp.tcp_interface.allows(&own.name, own.ip()) && !own.is_loopback())
            .map(Interface::ip)
            .filter(|ip| match ip {
                IpAddr::V4(_) => true,
                IpAddr::V6(ip) => local.is_ipv6() && !ip.is_unicast_link_local(),
            })
            .collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        let (client_key, server_key) = (random(), random());
        let name = PortName {
            host: this_host(),
            client_key,
            server_key,
            tcp_port: local.port(),
            addresses,
        };
        let text = name.text();
        self.lock().push(Port { name, listener, unauthenticated: VecDeque::new() });
        Ok(text)
    }

    /// Clients that still wait get an error.
    pub fn close(&self, name: &[u8]) -> Result<()> {
        let mut ports = self.lock();
        let place = find(&ports, name)?;
        ports.swap_remove(place);
        Ok(())
    }

    pub fn close_all(&self) {
        self.lock().clear();
    }

    /// Waits for a client that knows the port's name and has not given up, or for a death in `comm`.
    pub(super) fn accept(&self, comm: &Comm, name: &[u8]) -> Result<TcpStream> {
        let process = comm.process();
        let next_client = || -> Result<Option<_>> {
            comm.team().check()?;
            let mut ports = self.lock();
            let place = find(&ports, name)?;
            let client = ports[place].next_client();
            let client = client
                .map_err(|cause| error!(Port, "cannot accept a connection: {}", explain(&cause)))?;
            Ok(client.map(|socket| (socket, ports[place].name.server_key)))
        };
        let _external = process.observer.external_wait();
        loop {
            let (socket, server_key) = process.progress.wait_until(|| next_client().transpose())?;
            let stream = Stream { process, socket: socket.as_fd() };
            if stream
                .send(&server_key.to_le_bytes())
                .and_then(|()| stream.receive(&mut [0], None))
                .is_ok()
            {
                return Ok(socket);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Port>> {
        lock(&self.0)
    }
}

/// Connects to a port, and waits up to `timeout` for its owner to accept.
pub(super) fn connect(process: &Process, text: &[u8], timeout: Duration) -> Result<TcpStream> {
    let name = parse(text)?;
    let deadline = Instant::now().checked_add(timeout);
    let mut attempts = Vec::new();
    for ip in candidates(&name) {
        let address = SocketAddr::new(ip, name.tcp_port);
        let socket = TcpStream::connect_timeout(&address, TIME_PER_ADDRESS);
        match socket.and_then(|socket| authenticate(process, socket, &name, deadline)) {
            Ok(socket) => return Ok(socket),
            Err(cause)
                if cause.kind() == io::ErrorKind::TimedOut
                    && deadline.is_some_and(|d| d <= Instant::now()) =>
            {
                return Err(error!(
                    Port,
                    "nobody accepted at port_name ({address}) within {timeout:?}"
                ));
            }
            Err(cause) if is_shortage(&cause) => {
                return Err(error!(Port, "cannot open a socket: {}", explain(&cause)));
            }
            Err(cause) => attempts.push(format!("{address}: {cause}")),
        }
    }
    if attempts.is_empty() {
        return Err(error!(
            Port,
            "port_name is on another host, which has no address that this one can use"
        ));
    }
    Err(error!(Port, "port_name is closed or out of reach: {}", attempts.join("; ")))
}

fn authenticate(
    process: &Process,
    socket: TcpStream,
    name: &PortName,
    deadline: Option<Instant>,
) -> io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    let stream = Stream { process, socket: socket.as_fd() };
    stream.send(&name.client_key.to_le_bytes())?;
    let mut server_key = [0; 16];
    stream.receive(&mut server_key, deadline)?;
    if u128::from_le_bytes(server_key) != name.server_key {
        return Err(io::Error::other("something else listens there"));
    }
    stream.send(&[1])?;
    Ok(socket)
}

/// Where to try, with the addresses on this host's own subnets first.
fn candidates(name: &PortName) -> Vec<IpAddr> {
    if name.host == this_host() {
        return vec![Ipv4Addr::LOCALHOST.into()];
    }
    let interfaces = interfaces();
    let is_near = |own: &Interface, ip: IpAddr| match (&own.addr, ip) {
        (IfAddr::V4(own), IpAddr::V4(ip)) => own.ip & own.netmask == ip & own.netmask,
        (IfAddr::V6(own), IpAddr::V6(ip)) => own.ip & own.netmask == ip & own.netmask,
        _ => false,
    };
    let mut addresses = name.addresses.clone();
    // An address that both hosts own, such as docker0's, would lead back to this one.
    addresses.retain(|&ip| interfaces.iter().all(|own| own.ip() != ip));
    addresses.sort_by_key(|&ip| !interfaces.iter().any(|own| is_near(own, ip)));
    addresses
}

fn interfaces() -> Vec<Interface> {
    if_addrs::get_if_addrs().unwrap_or_default()
}

fn parse(text: &[u8]) -> Result<PortName> {
    // Only the start is shown, since a name that is merely damaged still holds secrets.
    let start = text[..text.len().min(24)].escape_ascii();
    PortName::parse(text)
        .ok_or_else(|| error!(Port, "port_name (\"{start}\") did not come from MPI_Open_port"))
}

fn find(ports: &[Port], text: &[u8]) -> Result<usize> {
    let key = parse(text)?.client_key;
    let place = ports.iter().position(|port| port.name.client_key == key);
    place.ok_or_else(|| error!(Port, "port_name is not a port that this process has open"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_a_connection_that_knows_the_name_is_a_client() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let name = PortName {
            host: 0,
            client_key: 7,
            server_key: 8,
            tcp_port: address.port(),
            addresses: Vec::new(),
        };
        let mut port = Port { name, listener, unauthenticated: VecDeque::new() };
        let key = 7u128.to_le_bytes();
        let connections = [&[][..], &key[..5], &6u128.to_le_bytes(), &key].map(|bytes| {
            let mut connection = TcpStream::connect(address).unwrap();
            connection.write_all(bytes).unwrap();
            connection
        });
        let client = (0..10_000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(1));
            port.next_client().unwrap()
        });
        assert_eq!(client.unwrap().peer_addr().unwrap(), connections[3].local_addr().unwrap());
        assert!(port.next_client().unwrap().is_none());
    }
}
