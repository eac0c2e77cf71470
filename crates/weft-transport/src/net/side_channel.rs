//! Plain TCP streams between a job's helper processes, with the ranks' handshake and choice of
//! addresses. These calls block.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rustix::net::RecvFlags;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use weft_settings::Ports;
use weft_settings::tcp::Tcp;
use zerocopy::{FromBytes, IntoBytes};

use super::address::{Address, Contact, Reach, published_ips};
use super::handshake::{Challenge, Hello, Proof, Request};
use super::kernel::interfaces;
use crate::contact::fingerprint;
use crate::peer::ProcessName;
use crate::random::try_random;

/// For a connect and for each step of the handshake. A stream also breaks once the other host's
/// kernel has been silent for this long.
const TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// Each ticket has a secret of its own, so the names need only tell the two ends apart.
const LISTENER: ProcessName = ProcessName { job: 0, rank: 0 };
const CLIENT: ProcessName = ProcessName { job: 0, rank: 1 };

/// A secret, and the address of the listener that admits whoever knows it.
#[derive(Clone)]
pub struct Ticket(Contact);

impl Ticket {
    /// It has no address until [`Self::listen`].
    pub fn new() -> io::Result<Self> {
        Ok(Self(Contact { name: LISTENER, secret: try_random()?, address: Address::default() }))
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.0.secret[..], &self.0.address.encode()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&secret, address) = bytes.split_first_chunk()?;
        Some(Self(Contact { name: LISTENER, secret, address: Address::decode(address)? }))
    }

    /// Names the ticket, and does not give its secret away.
    pub fn id(&self) -> u64 {
        fingerprint(&[b"ticket", &self.0.secret])
    }

    pub fn listen(&mut self, settings: &Tcp) -> io::Result<TcpListener> {
        let listener = Ports::listen_within(settings.tcp_ports, listen_on_all)?;
        listener.set_nonblocking(false)?;
        let (local, address) = (listener.local_addr()?, &mut self.0.address);
        address.ips = published_ips(&interfaces()?, &settings.tcp_interface);
        address.port_v4 = local.port();
        address.port_v6 = if local.is_ipv6() { local.port() } else { 0 };
        Ok(listener)
    }

    /// Fails unless the client at the other end has this ticket.
    pub fn admit(&self, mut stream: &TcpStream) -> io::Result<()> {
        configure(stream)?;
        let hello: Hello = receive(stream)?;
        let challenge = hello.challenge(&self.0, try_random()?).ok_or_else(stranger)?;
        stream.write_all(challenge.as_bytes())?;
        let proof: Proof = receive(stream)?;
        hello.verify(&challenge, &proof, &self.0.secret).map(drop).ok_or_else(stranger)
    }

    /// Tries each address in turn, and gives the last one's error.
    pub fn connect(&self) -> io::Result<TcpStream> {
        let mut error = io::ErrorKind::AddrNotAvailable.into();
        for address in self.0.address.candidates(&interfaces()?, Reach::Anywhere) {
            match self.connect_to(address) {
                Ok(stream) => return Ok(stream),
                Err(cause) => error = io::Error::new(cause.kind(), format!("{address}: {cause}")),
            }
        }
        Err(error)
    }

    /// Tries all addresses at once, so that a dead link costs no time. If none works, the error is a
    /// refusal if any was.
    pub fn connect_by_any(&self) -> io::Result<TcpStream> {
        let (sender, outcomes) = std::sync::mpsc::channel();
        for address in self.0.address.candidates(&interfaces()?, Reach::Anywhere) {
            let (ticket, sender) = (self.clone(), sender.clone());
            std::thread::Builder::new()
                .spawn(move || drop(sender.send(ticket.connect_to(address))))?;
        }
        drop(sender);
        let mut error = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for outcome in outcomes {
            match outcome {
                Ok(stream) => return Ok(stream),
                Err(_) if error.kind() == io::ErrorKind::ConnectionRefused => {}
                Err(cause) => error = cause,
            }
        }
        Err(error)
    }

    fn connect_to(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        configure(&stream)?;
        let hello = Hello::new(CLIENT, LISTENER, try_random()?);
        stream.write_all(hello.as_bytes())?;
        let challenge: Challenge = receive(&stream)?;
        let me = Contact { name: CLIENT, secret: [0; 32], address: Address::default() };
        let request = Request { generation: 0, is_needed: true };
        let proof = hello.prove(&challenge, &self.0.secret, &me, request).ok_or_else(stranger)?;
        stream.write_all(proof.as_bytes())?;
        Ok(stream)
    }
}

fn stranger() -> io::Error {
    io::Error::other("the other end is not of this job")
}

/// The kernel's keepalives find a dead host, and wake no process while it lives.
fn configure(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_INTERVAL);
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(&keepalive.with_interval(KEEPALIVE_INTERVAL))?;
    socket.set_tcp_user_timeout(Some(TIMEOUT))
}

/// In one call, so that the time-out holds for the whole message and not for each byte.
fn receive<T: FromBytes + IntoBytes>(stream: &TcpStream) -> io::Result<T> {
    let mut message = T::new_zeroed();
    let (len, _) = rustix::net::recv(stream, message.as_mut_bytes(), RecvFlags::WAITALL)?;
    if len == size_of::<T>() { Ok(message) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// One nonblocking socket for IPv4 and IPv6, or for IPv4 alone where the kernel has no IPv6.
pub fn listen_on_all(port: u16) -> io::Result<TcpListener> {
    let bind = |ip: IpAddr| -> io::Result<TcpListener> {
        let address = SocketAddr::new(ip, port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        if ip.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(port != 0)?;
        socket.bind(&address.into())?;
        // Clients wait in this queue until there is an accept, so it is as long as the kernel allows.
        socket.listen(i32::MAX)?;
        Ok(socket.into())
    };
    bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| bind(Ipv4Addr::UNSPECIFIED.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the listener admits the client, and whether the client trusts the listener.
    fn meet(listening: &Ticket, connecting: &Ticket) -> (bool, bool) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        std::thread::scope(|scope| {
            let admitted = scope.spawn(|| listening.admit(&listener.accept().unwrap().0).is_ok());
            let trusts = connecting.connect_to(listener.local_addr().unwrap()).is_ok();
            (admitted.join().unwrap(), trusts)
        })
    }

    #[test]
    fn only_the_holders_of_one_ticket_connect() {
        let ticket = Ticket::new().unwrap();
        assert_eq!(meet(&ticket, &Ticket::decode(&ticket.encode()).unwrap()), (true, true));
        assert_eq!(meet(&ticket, &Ticket::new().unwrap()), (false, false));
    }
}
