//! Turns outgoing and incoming TCP connections into authenticated ones.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use slab::Slab;
use weft_diagnostic::Warning;
use weft_settings::tcp::Tcp;
use weft_settings::{Ports, Value};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::{Address, Contact, Reach, published_ips};
use super::channel::Channel;
use super::handshake::{Challenge, Hello, Proof, Reply, Request, Verdict};
use super::liveness::{self, KeepaliveMonitor};
use super::os::{Interface, Key, Os, Set, Socket};
use super::schedule::{ConnectFailure, ConnectSchedule, RECONNECT_TIMEOUT, Step};
use crate::link::LinkKind;
use crate::peer::{Peer, ProcessName};

/// Past this many handshakes, each incoming connection displaces the oldest one.
const MAX_HANDSHAKES: usize = 1024;

/// When sockets are scarce, a client has only this long to authenticate itself.
const SCARCE_HANDSHAKE_TIME: Duration = Duration::from_secs(5);

/// For a connect to a peer that has been reached before. Silence then is an outage, and no firewall.
const RETURN_TIMEOUT: Duration = Duration::from_secs(8);

/// When to warn of a peer whose kernel has accepted a connection, and whose process has not.
const ACCEPT_WARNING_TIME: Duration = Duration::from_secs(60);

pub enum Outcome {
    /// `peer` has accepted our connection.
    Connected { peer: Peer, socket: Box<dyn Socket>, generation: u32 },
    /// A client has authenticated itself, and waits for [`send_reply`].
    Accepted { contact: Contact, socket: Box<dyn Socket>, request: Request },
    /// This peer has refused a promotion.
    NoRoom(Peer),
}

/// What a handshake waits for.
#[derive(Clone, Copy)]
enum Stage {
    Connection(Attempt),
    Challenge(Attempt, Hello),
    Reply(Attempt),
    Hello,
    Proof(Hello, Challenge),
}

#[derive(Clone, Copy)]
struct Attempt {
    peer: Peer,
    candidate: usize,
}

struct Handshake {
    socket: Box<dyn Socket>,
    stage: Stage,
    received: Vec<u8>,
    started: Instant,
    keepalive: KeepaliveMonitor,
}

pub struct Connector {
    pub me: Contact,
    reach: Reach,
    interfaces: Vec<Interface>,
    /// For a first connect, and for a client to authenticate itself.
    pub timeout: Duration,
    listeners: Vec<Box<dyn Socket>>,
    connects: BTreeMap<Peer, ConnectSchedule>,
    handshakes: Slab<Handshake>,
    /// The sockets that handshakes may have.
    room: usize,
    is_accepting: bool,
    /// The process has run out of descriptors.
    pub lacks_descriptors: bool,
}

impl Connector {
    /// `datagrams` is the address of the link, if there is one.
    pub fn open(
        name: ProcessName,
        secret: [u8; 32],
        link: Option<(LinkKind, Vec<u8>)>,
        settings: &Tcp,
        reach: Reach,
        os: &dyn Os,
    ) -> io::Result<Self> {
        let (interfaces, binds): (_, [IpAddr; 2]) = match reach {
            Reach::Loopback => (vec![], [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
            Reach::Anywhere => {
                (os.interfaces()?, [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()])
            }
        };
        let allowed = &settings.tcp_interface;
        if reach == Reach::Anywhere
            && !allowed.is_all()
            && !interfaces.iter().any(|own| allowed.allows(&own.name, own.ip))
        {
            let mut names: Vec<_> = interfaces.iter().map(|own| own.name.as_str()).collect();
            names.sort_unstable();
            names.dedup();
            return Err(io::Error::other(format!(
                "WEFT_TCP_INTERFACE={} allows none of the interfaces with an address ({})\n  \
                 fix      name one of them; `weft info` shows where the setting comes from",
                allowed.show(),
                names.join(", ")
            )));
        }

        let mut listeners = Vec::new();
        let ports = binds.map(|ip| {
            let (mut socket, port) =
                Ports::listen_within(settings.tcp_ports, |port| os.listen((ip, port).into()))?;
            socket.watch(Set::Control, Key::Listener(listeners.len() as u32), false)?;
            listeners.push(socket);
            Ok::<_, io::Error>(port)
        });
        let [port_v4, port_v6] = match ports {
            [Err(error), Err(_)] => return Err(error),
            // A host may lack a family, but one that has it must listen on it.
            [Err(error), _] | [_, Err(error)]
                if error.kind() == io::ErrorKind::AddrInUse || weft_limits::is_shortage(&error) =>
            {
                return Err(error);
            }
            ports => ports.map(Result::unwrap_or_default),
        };
        let ips = published_ips(&interfaces, allowed);
        let (link, datagrams) = link.unzip();
        let datagrams = datagrams.unwrap_or_default();
        let address = Address { host: os.host_name(), link, port_v4, port_v6, ips, datagrams };
        Ok(Self {
            me: Contact { name, secret, address },
            reach,
            interfaces,
            timeout: Duration::from_secs(settings.tcp_connect_timeout.max(1).into()),
            listeners,
            connects: BTreeMap::default(),
            handshakes: Slab::new(),
            room: usize::MAX,
            is_accepting: true,
            lacks_descriptors: false,
        })
    }

    pub fn listeners(&self) -> impl Iterator<Item = &dyn Socket> {
        self.listeners.iter().map(|listener| &**listener)
    }

    /// The name of the interface that has `ip`.
    pub fn interface_name(&self, ip: IpAddr) -> &str {
        self.interfaces.iter().find(|own| own.ip == ip).map_or("lo", |own| &own.name)
    }

    /// Has the next `poll_connects` start connecting, which must not be under way.
    pub fn connect(&mut self, channel: &Channel, is_needed: bool) {
        let candidates = channel.contact.address.candidates(&self.interfaces, self.reach);
        // Reconnecting uses many short attempts, since the kernel's own SYN retries grow far apart.
        let timeout = match (&channel.disconnection, channel.was_reached()) {
            (Some(_), _) => RECONNECT_TIMEOUT,
            (None, true) => RETURN_TIMEOUT.min(self.timeout),
            (None, false) => self.timeout,
        };
        let request = Request { generation: channel.generation.saturating_add(1), is_needed };
        let contact = channel.contact.clone();
        let schedule = ConnectSchedule::new(contact, request, candidates, channel.peer_ip, timeout);
        self.connects.insert(channel.peer, schedule);
    }

    /// How many peers we are connecting to.
    pub fn connects(&self) -> usize {
        self.connects.len()
    }

    /// The sockets of all handshakes.
    pub fn sockets(&self) -> usize {
        self.handshakes.len()
    }

    /// Limits the sockets of handshakes. Further clients wait in the listeners' backlogs.
    pub fn set_room(&mut self, room: usize, now: Instant) {
        self.room = room;
        if !self.may_accept() {
            self.expire_incoming(now, SCARCE_HANDSHAKE_TIME);
        }
        self.update_listeners();
    }

    fn may_accept(&self) -> bool {
        // Each of our connects counts once, however many addresses it tries.
        let incoming = || self.handshakes.iter().filter(|(_, it)| it.attempt().is_none()).count();
        self.connects.len() + self.handshakes.len() < self.room
            || self.connects.len() + incoming() < self.room
    }

    fn update_listeners(&mut self) {
        let may_accept = self.may_accept();
        if std::mem::replace(&mut self.is_accepting, may_accept) == may_accept {
            return;
        }
        for (index, listener) in (0..).zip(&mut self.listeners) {
            listener.unwatch();
            if may_accept {
                // After a failure, the next call tries again.
                self.is_accepting &=
                    listener.watch(Set::Control, Key::Listener(index), false).is_ok();
            }
        }
    }

    pub fn is_connecting(&self, peer: Peer) -> bool {
        self.connects.contains_key(&peer)
    }

    pub fn is_committed(&self, peer: Peer) -> bool {
        self.connects.get(&peer).is_some_and(|schedule| schedule.is_committed)
    }

    /// The peers whose connects can be cancelled without their noticing.
    pub fn uncommitted(&self) -> impl Iterator<Item = Peer> {
        self.connects.iter().filter(|(_, schedule)| !schedule.is_committed).map(|(&peer, _)| peer)
    }

    pub fn cancel(&mut self, peer: Peer) -> Option<ConnectSchedule> {
        let schedule = self.connects.remove(&peer)?;
        self.close_attempts(peer, None);
        Some(schedule)
    }

    fn close_attempts(&mut self, peer: Peer, except: Option<usize>) {
        self.handshakes.retain(|index, handshake| {
            Some(index) == except || handshake.attempt().is_none_or(|attempt| attempt.peer != peer)
        });
    }

    /// Makes the attempts that are due, and returns the peers for which none is left.
    pub fn poll_connects(&mut self, now: Instant, os: &dyn Os) -> Vec<(Peer, ConnectFailure)> {
        for (_, handshake) in &self.handshakes {
            if let Some(schedule) = handshake
                .established()
                .and_then(|established| self.connects.get_mut(&established.peer))
            {
                schedule.keep_waiting(now);
            }
        }
        let mut failed = Vec::new();
        for (&peer, schedule) in &mut self.connects {
            loop {
                match schedule.poll(now, self.handshakes.len() >= self.room) {
                    Step::Wait => break,
                    Step::GiveUp => break failed.push(peer),
                    Step::Try(candidate, address) => {
                        let stage = Stage::Connection(Attempt { peer, candidate });
                        let begun = os
                            .connect(address)
                            .and_then(|socket| begin(&mut self.handshakes, socket, stage, now));
                        if let Err(error) = begun {
                            self.lacks_descriptors |= is_exhausted(&error);
                            schedule.handle_failure(candidate, error, now);
                        }
                    }
                }
            }
        }
        failed.into_iter().filter_map(|peer| Some((peer, self.cancel(peer)?.give_up()))).collect()
    }

    /// Ends the attempts whose path has died since they connected. Returns warnings about those
    /// that wait for a process.
    pub fn check_liveness(&mut self, now: Instant) -> Vec<Warning> {
        let mut warnings = Vec::new();
        self.handshakes.retain(|_, handshake| {
            let Some(Attempt { peer, candidate }) = handshake.established() else { return true };
            let schedule = self.connects.get_mut(&peer).expect("attempts end with their schedule");
            if handshake.keepalive.check(handshake.socket.segments_received()) {
                schedule.handle_failure(candidate, io::ErrorKind::TimedOut.into(), now);
                return false;
            }
            if (ACCEPT_WARNING_TIME..ACCEPT_WARNING_TIME + liveness::INTERVAL * 2)
                .contains(&(now - handshake.started))
            {
                let (peer, seconds) =
                    (schedule.contact.rank_on_host(), ACCEPT_WARNING_TIME.as_secs());
                warnings.push(Warning::NotAccepting { peer, seconds });
            }
            true
        });
        warnings
    }

    /// Whether any connection is being set up, from either side.
    pub fn is_busy(&self) -> bool {
        !self.connects.is_empty() || !self.handshakes.is_empty() || !self.is_accepting
    }

    pub fn expire_incoming(&mut self, now: Instant, timeout: Duration) {
        self.handshakes.retain(|_, handshake| {
            handshake.attempt().is_some() || now < handshake.started + timeout
        });
    }

    /// Fails when the process has no descriptor left.
    pub fn handle_listener(&mut self, index: u32, now: Instant) -> io::Result<()> {
        let listener = self.listeners.get(index as usize).filter(|_| self.is_accepting);
        match listener.map(|listener| listener.accept()) {
            Some(Ok(socket)) => {
                if self.handshakes.len() >= MAX_HANDSHAKES {
                    self.drop_oldest_incoming();
                }
                begin(&mut self.handshakes, socket, Stage::Hello, now)?;
                self.update_listeners();
                Ok(())
            }
            Some(Err(error)) if is_exhausted(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Frees a descriptor for the next client. If it cannot, it closes the listeners, which would
    /// stay readable for ever.
    pub fn free_a_descriptor(&mut self) -> bool {
        let has_freed = self.drop_oldest_incoming();
        if !has_freed {
            self.listeners.clear();
        }
        has_freed
    }

    fn drop_oldest_incoming(&mut self) -> bool {
        let incoming =
            self.handshakes.iter().filter(|(_, handshake)| handshake.attempt().is_none());
        let oldest =
            incoming.min_by_key(|(_, handshake)| handshake.started).map(|(index, _)| index);
        oldest.map(|index| self.handshakes.remove(index)).is_some()
    }

    pub fn handle_handshake(&mut self, index: u32, now: Instant, os: &dyn Os) -> Option<Outcome> {
        let attempt = self.handshakes.get(index as usize)?.attempt();
        self.step(index as usize, now, os).unwrap_or_else(|error| {
            self.handshakes.try_remove(index as usize);
            let Attempt { peer, candidate } = attempt?;
            self.connects.get_mut(&peer)?.handle_failure(candidate, error, now);
            None
        })
    }

    fn step(&mut self, index: usize, now: Instant, os: &dyn Os) -> io::Result<Option<Outcome>> {
        let wrong_peer = || io::Error::other("answered by a process that is not the expected rank");
        let handshake = &mut self.handshakes[index];
        match handshake.stage {
            Stage::Connection(attempt) => {
                let listener = self.connects[&attempt.peer].contact.name;
                let hello = Hello::new(self.me.name, listener, os.random()?);
                match send(&*handshake.socket, &hello) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                    sent => sent?,
                }
                handshake.socket.watch(Set::Control, Key::Handshake(index as u32), false)?;
                handshake.stage = Stage::Challenge(attempt, hello);
            }
            Stage::Challenge(attempt, hello) => {
                let Some(challenge) = handshake.receive()? else { return Ok(None) };
                let schedule =
                    self.connects.get_mut(&attempt.peer).expect("attempts end with their schedule");
                let proof =
                    hello.prove(&challenge, &schedule.contact.secret, &self.me, schedule.request);
                send(&*handshake.socket, &proof.ok_or_else(wrong_peer)?)?;
                handshake.stage = Stage::Reply(attempt);
                schedule.commit();
                self.close_attempts(attempt.peer, Some(index));
            }
            Stage::Reply(Attempt { peer, .. }) => {
                let Some(reply) = handshake.receive::<Reply>()? else { return Ok(None) };
                let socket = self.handshakes.remove(index).socket;
                let schedule =
                    self.connects.get_mut(&peer).expect("attempts end with their schedule");
                if reply.verdict == Verdict::NoRoom as u8 {
                    self.cancel(peer);
                    return Ok(Some(Outcome::NoRoom(peer)));
                } else if reply.verdict == Verdict::Accepted as u8 {
                    let generation = schedule.request.generation;
                    self.connects.remove(&peer);
                    return Ok(Some(Outcome::Connected { peer, socket, generation }));
                }
                schedule.handle_refusal(reply.generation.get(), now);
            }
            Stage::Hello => {
                let Some(hello) = handshake.receive::<Hello>()? else { return Ok(None) };
                let challenge = hello.challenge(&self.me, os.random()?).ok_or_else(wrong_peer)?;
                send(&*handshake.socket, &challenge)?;
                handshake.stage = Stage::Proof(hello, challenge);
            }
            Stage::Proof(hello, challenge) => {
                let Some(proof) = handshake.receive::<Proof>()? else { return Ok(None) };
                let (contact, request) =
                    hello.verify(&challenge, &proof, &self.me.secret).ok_or_else(wrong_peer)?;
                let socket = self.handshakes.remove(index).socket;
                return Ok(Some(Outcome::Accepted { contact, socket, request }));
            }
        }
        Ok(None)
    }
}

impl Handshake {
    /// `None` for a connection that we accepted.
    fn attempt(&self) -> Option<Attempt> {
        match self.stage {
            Stage::Connection(attempt) | Stage::Challenge(attempt, _) | Stage::Reply(attempt) => {
                Some(attempt)
            }
            Stage::Hello | Stage::Proof(..) => None,
        }
    }

    /// Our attempt, once the other end's kernel has accepted it.
    fn established(&self) -> Option<Attempt> {
        self.attempt().filter(|_| !matches!(self.stage, Stage::Connection(_)))
    }

    /// Reads no further than the message, since records may follow it.
    fn receive<T: FromBytes>(&mut self) -> io::Result<Option<T>> {
        let mut missing = vec![0; size_of::<T>() - self.received.len()];
        let len = self.socket.receive(&mut missing)?;
        self.received.extend(&missing[..len]);
        Ok(T::read_from_bytes(&self.received).ok().inspect(|_| self.received.clear()))
    }
}

fn begin(
    handshakes: &mut Slab<Handshake>,
    mut socket: Box<dyn Socket>,
    stage: Stage,
    now: Instant,
) -> io::Result<()> {
    let key = Key::Handshake(handshakes.vacant_key() as u32);
    socket.watch(Set::Control, key, matches!(stage, Stage::Connection(_)))?;
    let (received, keepalive) = Default::default();
    handshakes.insert(Handshake { socket, stage, received, started: now, keepalive });
    Ok(())
}

fn is_exhausted(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// A connected socket that has carried nothing else has room for any handshake message.
fn send(socket: &dyn Socket, message: &(impl IntoBytes + Immutable)) -> io::Result<()> {
    match socket.send(&[IoSlice::new(message.as_bytes())])? {
        0 => Err(io::ErrorKind::WouldBlock.into()),
        sent if sent < size_of_val(message) => Err(io::ErrorKind::WriteZero.into()),
        _ => Ok(()),
    }
}

/// Ends the handshake of an [`Outcome::Accepted`]. A failure shows when the socket is next read.
pub fn send_reply(socket: &dyn Socket, verdict: Verdict, generation: u32) {
    if send(socket, &Reply { verdict: verdict as u8, generation: generation.into() }).is_err() {
        socket.shutdown();
    }
}
