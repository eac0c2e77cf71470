//! All transports as one: chooses the path to each peer on first use, and hands calls to it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Instant;

use foldhash::HashMap;
use weft_diagnostic::RankOnHost;
use weft_settings::Settings;
use zerocopy::IntoBytes;

use crate::capabilities::Capabilities;
use crate::contact::{ContactHeader, host_id};
use crate::fault::{ContactError, Evidence, Fault};
use crate::frame::Frame;
use crate::memory::{Memory, Pointer};
use crate::net::{Network, Reach};
use crate::peer::{Peer, Peers, ProcessName};
use crate::post::{Access, Path, Post, RemoteKey, Sink, Token};
use crate::random::random;
use crate::shm::{ConnectionId, Direction, Shm};
use crate::transport::Transport;

/// Starts to look up the contact that a rank of this job has published. It must not block, and the
/// answer goes to [`Fabric::resolve`].
pub type Directory = Box<dyn FnMut(Peer) + Send>;

/// A process's place in its job.
pub struct Placement {
    pub name: ProcessName,
    pub job_size: u32,
    pub local_ranks: u32,
    pub is_on_one_host: bool,
    /// Its host has more ranks than cores.
    pub is_crowded: bool,
}

#[derive(Clone, Copy)]
enum Route {
    Unknown,
    Shm(ConnectionId),
    Network,
}

pub struct Fabric {
    shm: Option<Shm>,
    network: Option<Box<Network>>,
    /// By peer, up to the highest one spoken to.
    routes: Vec<Route>,
    peers: Peers,
    header: ContactHeader,
    /// Contacts that came in messages and not from the directory.
    met: HashMap<Peer, Vec<u8>>,
    directory: Directory,
    /// What the directory has been asked for, with its answer, until the route is known.
    lookups: HashMap<Peer, Option<Result<Vec<u8>, Fault>>>,
    settings: Settings,
    /// See [`Network::open`].
    remote_pairs: u64,
    fault: Option<Fault>,
}

impl Fabric {
    pub fn open(
        place: &Placement,
        settings: &Settings,
        directory: Directory,
    ) -> Result<Self, Fault> {
        let general = &settings.general;
        let pretend_hosts = general.pretend_hosts.max(1);
        let shm = (general.transports.shm)
            .then(|| Shm::open(place.name, place.job_size, place.is_crowded, general.single_copy))
            .transpose()?;
        // With no shared memory, each process is a host of its own.
        let host =
            shm.as_ref().map_or_else(random, |_| host_id(place.name.rank as u32 % pretend_hosts));
        let neighbours = if shm.is_some() { place.local_ranks } else { 1 };
        let others = place.job_size.saturating_sub(neighbours);
        let mut fabric = Self {
            header: ContactHeader::new(place.name, host, random(), shm.as_ref().map(Shm::address)),
            shm,
            network: None,
            routes: Vec::new(),
            peers: Peers::new(place.name, place.job_size),
            met: HashMap::default(),
            directory,
            lookups: HashMap::default(),
            settings: settings.clone(),
            remote_pairs: u64::from(place.local_ranks) * u64::from(others),
            fault: None,
        };
        if !place.is_on_one_host {
            fabric.open_network(Reach::Anywhere)?;
        } else if pretend_hosts > 1 || fabric.shm.is_none() {
            fabric.open_network(Reach::Loopback)?;
        }
        Ok(fabric)
    }

    /// Starts to listen for other hosts, unless it does so already or the settings forbid it.
    /// Contacts made before this lack the address.
    pub fn open_network(&mut self, reach: Reach) -> Result<(), Fault> {
        let allowed = self.settings.general.transports;
        if self.network.is_none() && (allowed.tcp || allowed.rdma) {
            let ContactHeader { name, secret, .. } = self.header;
            let network = Network::open(name, secret, &self.settings, reach, self.remote_pairs)?;
            self.network = Some(Box::new(network));
        }
        Ok(())
    }

    /// Equal in processes that can share memory.
    pub fn host_id(&self) -> u64 {
        self.header.host
    }

    pub fn name_of(&self, peer: Peer) -> ProcessName {
        self.peers.name(peer)
    }

    pub fn own_contact(&self) -> Vec<u8> {
        let address = self.network.as_ref().map(|network| network.address());
        [self.header.as_bytes(), &address.unwrap_or_default()].concat()
    }

    /// What lets another process reach `peer`, which may be this process. It holds secrets. `None`
    /// for a rank of this job that has to be looked up.
    pub fn contact(&self, peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        match self.met.get(&peer) {
            _ if self.peers.name(peer) == self.header.name => Ok(Some(self.own_contact())),
            None if self.is_foreign(peer) => Err(ContactError::NeverMet.into()),
            known => Ok(known.cloned()),
        }
    }

    /// Takes the [`Directory`]'s answer. A failure is a fault only if the route is still needed.
    pub fn resolve(&mut self, peer: Peer, contact: Result<Vec<u8>, Fault>) {
        if let Some(answer) = self.lookups.get_mut(&peer) {
            *answer = Some(contact);
        }
    }

    /// `None` until the directory has answered.
    fn look_up(&mut self, peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        if let Some(contact) = self.contact(peer)? {
            return Ok(Some(contact));
        }
        let answer = self.lookups.entry(peer).or_insert_with(|| {
            (self.directory)(peer);
            None
        });
        answer.clone().transpose()
    }

    /// Learns of a process from its [`Self::contact`].
    pub fn meet(&mut self, contact: &[u8]) -> Result<Peer, Fault> {
        let name = ContactHeader::parse(contact)?.0.name;
        let peer = (self.peers.intern(name)).ok_or(ContactError::NoSuchRank(name.rank))?;
        // A contact made before its owner opened the network must not replace a later one.
        let known = self.met.entry(peer).or_default();
        if contact.len() > known.len() {
            *known = contact.to_vec();
        }
        Ok(peer)
    }

    pub fn is_foreign(&self, peer: Peer) -> bool {
        peer.0 >= self.peers.job_size()
    }

    pub fn foreign_peers(&self) -> Vec<Peer> {
        self.peers.foreign().collect()
    }

    /// Says whether this process or a peer of another job has no more use for the other. The peer
    /// may then end, or go out of reach, with no fault.
    pub fn set_released(&mut self, peer: Peer, is_released: bool) {
        if let Some(shm) = &mut self.shm {
            shm.note_foreign(peer);
        }
        if let Some(network) = &mut self.network {
            network.set_released(peer, is_released);
        }
    }

    /// False if the two have not spoken, or `peer` has ended and all its frames have been taken.
    pub fn is_connected(&self, peer: Peer) -> bool {
        self.shm.as_ref().is_some_and(|shm| shm.is_connected(peer))
            || self.network.as_ref().is_some_and(|network| network.is_connected(peer))
    }

    /// Frees all that is kept for a peer of another job, and its number. False, with nothing
    /// changed, while frames or transfers are on their way.
    pub fn forget(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let is_forgotten = self.shm.as_mut().is_none_or(|shm| shm.forget(peer))
            && self.network.as_mut().is_none_or(|network| network.forget(peer, sink));
        if is_forgotten {
            if let Some(route) = self.routes.get_mut(peer.index()) {
                *route = Route::Unknown;
            }
            self.met.remove(&peer);
            self.peers.remove(peer);
        }
        is_forgotten
    }

    #[inline(always)]
    fn route(&mut self, peer: Peer) -> Route {
        match self.routes.get(peer.index()) {
            None | Some(Route::Unknown) => self.find_route(peer),
            Some(&route) => route,
        }
    }

    #[cold]
    fn find_route(&mut self, peer: Peer) -> Route {
        let route = self.choose_route(peer).unwrap_or_else(|fault| {
            self.fault.get_or_insert(fault);
            Route::Unknown
        });
        if self.routes.len() <= peer.index() {
            self.routes.resize(peer.index() + 1, Route::Unknown);
        }
        self.routes[peer.index()] = route;
        if !matches!(route, Route::Unknown) {
            self.lookups.remove(&peer);
        }
        route
    }

    /// A peer that spoke first has said how to answer, and needs no look-up.
    fn choose_route(&mut self, peer: Peer) -> Result<Route, Fault> {
        if let Some(link) = self.shm.as_ref().and_then(|shm| shm.connection(peer)) {
            return Ok(Route::Shm(link));
        }
        if self.network.as_ref().is_some_and(|network| network.knows(peer)) {
            return Ok(Route::Network);
        }
        let Some(contact) = self.look_up(peer)? else { return Ok(Route::Unknown) };
        let (header, address) = ContactHeader::parse(&contact)?;
        if let (Some(shm), Some(socket), true) =
            (&mut self.shm, header.shm(), header.host == self.header.host)
        {
            return Ok(Route::Shm(shm.introduce(peer, socket)));
        }
        match &mut self.network {
            Some(network) if !address.is_empty() => {
                network.introduce(peer, header.name, header.secret, address)?;
                Ok(Route::Network)
            }
            _ => Err(self.no_route(peer, header.name)),
        }
    }

    fn no_route(&self, peer: Peer, name: ProcessName) -> Fault {
        let allowed = self.settings.general.transports;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let evidence = Evidence::NoTransport {
            me: RankOnHost { rank: self.header.name.rank, host },
            rank: name.rank,
            allows_network: allowed.tcp || allowed.rdma,
        };
        Fault::Unreachable { peer, evidence: evidence.into() }
    }

    /// Accepts connections, and runs timers. Due whenever a control descriptor is readable, and
    /// on every tick. True if anything happened.
    pub fn service(&mut self, now: Instant, sink: &mut impl Sink) -> bool {
        let remote = self.network.as_mut().is_some_and(|it| it.service(now, &mut self.peers, sink));
        self.shm.as_mut().is_some_and(|shm| shm.service(&mut self.peers)) || remote
    }

    /// See [`Network::has_short_timers`].
    pub fn has_short_timers(&self) -> bool {
        self.network.as_deref().is_some_and(Network::has_short_timers)
    }

    /// See [`Network::set_time`].
    pub fn set_time(&mut self, now: Instant) {
        if let Some(network) = &mut self.network {
            network.set_time(now);
        }
    }

    /// Copies of the descriptors that are readable when [`Self::service`] has work.
    pub fn control_fds(&self) -> io::Result<Vec<OwnedFd>> {
        let network = self.network.as_deref().map(Network::control_fd);
        duplicate([self.shm.as_ref().map(Shm::control_fd), network])
    }

    /// Copies of the descriptors that end a sleep.
    pub fn data_fds(&self) -> io::Result<Vec<OwnedFd>> {
        let network = self.network.as_deref().map(Network::data_fd);
        duplicate([self.shm.as_ref().map(Shm::data_fd), network])
    }

    /// Arranges for a data descriptor to become readable at the next event. False if one waits.
    pub fn prepare_sleep(&mut self) -> bool {
        self.fault.is_none()
            && self.shm.as_mut().is_none_or(Shm::prepare_sleep)
            && self.network.as_deref_mut().is_none_or(Network::prepare_sleep)
    }

    /// Drains the doorbell that ended a sleep, and says whether it had rung.
    pub fn silence(&mut self) -> bool {
        self.shm.as_mut().is_some_and(Shm::silence)
    }

    /// Spares the peers the work of waking this process.
    pub fn stay_awake(&mut self) {
        if let Some(shm) = &mut self.shm {
            shm.stay_awake();
        }
    }

    /// See [`Network::note_outage`].
    pub fn note_outage(&mut self) {
        if let Some(network) = &mut self.network {
            network.note_outage();
        }
    }

    /// Asks peers to acknowledge what they have.
    pub fn begin_drain(&mut self) {
        if let Some(shm) = &mut self.shm {
            shm.is_draining = true;
        }
        if let Some(network) = &mut self.network {
            network.begin_drain();
        }
    }

    /// Whether every frame would still arrive if this process ended now.
    pub fn is_drained(&self) -> bool {
        self.network.as_deref().is_none_or(Network::is_drained)
    }

    /// Gives a process of this host a copy of `descriptor`, which it takes by `label`. `None` if
    /// the two do not talk through shared memory.
    pub fn pass_descriptor(
        &mut self,
        peer: Peer,
        label: u64,
        descriptor: BorrowedFd,
    ) -> Option<Post> {
        match self.route(peer) {
            Route::Shm(id) => Some(self.shm.as_mut()?.pass_descriptor(id, label, descriptor)),
            Route::Network => None,
            Route::Unknown => Some(Post::Again),
        }
    }

    pub fn take_descriptor(&mut self, label: u64) -> Option<OwnedFd> {
        self.shm.as_mut()?.take_descriptor(label)
    }

    pub fn paths(&self) -> Vec<Path> {
        let remote = self.network.iter().flat_map(|network| network.paths());
        self.shm.iter().flat_map(Shm::paths).chain(remote).collect()
    }

    /// Closes every connection and listener.
    pub fn close(&mut self) {
        (self.shm, self.network) = (None, None);
    }
}

fn duplicate(descriptors: [Option<BorrowedFd>; 2]) -> io::Result<Vec<OwnedFd>> {
    descriptors.into_iter().flatten().map(|descriptor| descriptor.try_clone_to_owned()).collect()
}

/// The address of `len` bytes at `offset`, if the region holds them.
fn address_in(rkey: &RemoteKey, offset: usize, len: usize) -> Option<u64> {
    let end = offset.checked_add(len)? as u64;
    rkey.address.checked_add(offset as u64).filter(|_| end <= rkey.len)
}

/// Keeps the network's code out of the loop that waits on shared memory.
#[inline(never)]
fn poll_network(network: &mut Network, sink: &mut impl Sink) -> bool {
    network.poll(sink)
}

/// Keeps the network's code out of each sender.
#[inline(never)]
fn send_over_network(network: &mut Network, peer: Peer, kind: u8, frame: impl Frame) -> Post {
    network.try_send(
        peer,
        kind,
        frame.size(),
        #[inline(always)]
        |slot| frame.write(slot),
    )
}

impl Fabric {
    /// # Safety
    /// `local` stays valid for the transfer until `token` is reported.
    unsafe fn transfer(
        &mut self,
        (peer, direction): (Peer, Direction),
        (rkey, offset): (&RemoteKey, usize),
        local: Memory,
        token: Token,
    ) -> bool {
        let (Pointer::Host(start), len) = (local.start(), local.len());
        let Some(remote) = address_in(rkey, offset, len) else { return false };
        if let Direction::Read = direction {
            weft_valgrind::will_be_written(start, len);
        }
        // SAFETY: each transport asks of the local memory what this function does.
        unsafe {
            match (self.route(peer), &mut self.shm, &mut self.network, direction) {
                (Route::Shm(id), Some(shm), ..) => {
                    shm.transfer(id, direction, (local, remote), token)
                }
                (Route::Network, _, Some(network), Direction::Read) => {
                    network.read(peer, rkey, offset, start, len, token)
                }
                (Route::Network, _, Some(network), Direction::Write) => {
                    network.write(peer, rkey, offset, start, len, token)
                }
                _ => false,
            }
        }
    }
}

impl Transport for Fabric {
    #[inline]
    fn capabilities(&mut self, peer: Peer) -> Capabilities {
        match (self.route(peer), &mut self.shm, &self.network) {
            (Route::Shm(id), Some(shm), _) => shm.capabilities(id),
            (Route::Network, _, Some(network)) => network.capabilities(peer),
            // The look-up is under way, or the next poll reports why there is no path.
            _ => Capabilities::NO_PATH,
        }
    }

    #[inline(always)]
    fn try_send(&mut self, peer: Peer, kind: u8, frame: impl Frame) -> Post {
        match (self.routes.get(peer.index()), &mut self.shm, &mut self.network) {
            (Some(&Route::Shm(id)), Some(shm), _) => shm.try_send(id, kind, frame),
            (Some(Route::Network), _, Some(network)) => {
                send_over_network(network, peer, kind, frame)
            }
            _ => Post::Again,
        }
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        if let Some(fault) = &self.fault {
            fault.report(sink);
        }
        let local = self.shm.as_mut().is_some_and(
            #[inline(always)]
            |shm| shm.poll(sink),
        );
        self.network.as_deref_mut().is_some_and(|network| poll_network(network, sink)) || local
    }

    #[inline(always)]
    fn is_idle(&mut self) -> bool {
        self.network.is_none()
            && self.fault.is_none()
            && self.shm.as_mut().is_some_and(Shm::is_idle)
    }

    unsafe fn register(&mut self, peer: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        let (Pointer::Host(start), len) = (memory.start(), memory.len());
        match self.route(peer) {
            Route::Shm(_) => self.shm.as_ref()?.remote_key(memory),
            // SAFETY: the network asks of the memory what `Transport::register` does.
            Route::Network => unsafe { self.network.as_mut()?.register(peer, start, len, access) },
            Route::Unknown => None,
        }
    }

    fn deregister(&mut self, peer: Peer, rkey: &RemoteKey) {
        if let (Route::Network, Some(network)) = (self.route(peer), &mut self.network) {
            network.deregister(peer, rkey);
        }
    }

    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: `Transport::read` demands that `into` stay writable until the token is reported.
        unsafe { self.transfer((peer, Direction::Read), (rkey, offset), into, token) }
    }

    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: `Transport::write` demands that `from` stay readable until the token is reported.
        unsafe { self.transfer((peer, Direction::Write), (rkey, offset), from, token) }
    }
}
