//! This host's side of all paths: its inventory, and the devices that have been opened.

mod opening;

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::event::epoll;
use weft_diagnostic::Warning;
use weft_settings::Ports;
use weft_settings::rdma::{Connect, Rdma as Settings};
use weft_verbs::inventory::{Address, Inventory, Protocol};
use weft_verbs::{Device, Error, Runtime, Verbs};

use super::HostShare;
use super::choice::{self, End, PortName};
use super::datagram::DatagramPort;
use super::hosts::{HostRecords, Listing};
use super::inventory;
use super::memory::region::Registrar;
use super::rail::{ConnectionEvent, Rail};
use super::sizes;
use super::timer::Timer;
use crate::link::{Events, LinkFailure};
use crate::peer::Peer;

/// Devices that are not open report no changes, so the inventory is also taken again when old.
const INVENTORY_LIFE: Duration = Duration::from_secs(30);
/// The same while a port or a device is eagerly awaited.
const BRIEF_LIFE: Duration = Duration::from_secs(1);

const IN_USE: &str = "a rail is closed only after its last connection";

/// Where a connection is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionId {
    rail: u32,
    connection: u32,
}

impl ConnectionId {
    pub fn rail(self) -> u32 {
        self.rail
    }

    #[inline]
    pub fn connection(self) -> usize {
        self.connection as usize
    }
}

pub struct Rails<V: Verbs> {
    /// By number. `None`, with no name, where a device has failed and been closed.
    open: Vec<Option<Rail<V::Device>>>,
    names: Vec<String>,
    /// The numbers of closed devices that peers may still hold keys for. Under a new device, such a
    /// key could open other memory.
    quarantined: Vec<u32>,
    /// The devices that have been closed, and not opened again.
    lost: Vec<String>,
    pub hosts: HostRecords,
    listing: Listing,
    /// Set once a peer has needed more than the default partition.
    lists_all_partitions: bool,
    /// Those that have been given.
    warnings: BTreeSet<Warning>,
    /// `WEFT_CONNECTIONS`.
    wanted_connections: Option<u32>,
    /// `None` once the inventory is old.
    inventory_life: Option<Timer>,
    /// It is known to be out of date.
    is_inventory_stale: bool,
    /// By device: why it last had no room for us. One that would not open is not asked again until
    /// the next inventory, because the kernel may log every try.
    refusals: HashMap<String, Error>,
    /// A connection has been refused for want of memory, and the cache has not yet made room.
    pub lacks_memory: bool,
    /// Why rdma_cm last failed, where only the settings ask for it.
    pub rdma_cm_failure: Option<String>,
    settings: Settings,
    allows_tcp: bool,
    /// The TCP ports that iWARP may listen on.
    pub cm_ports: Option<Ports>,
    pub share: HostShare,
    /// The port that this rank prefers, and then any other for its datagrams.
    own_ports: Vec<PortName>,
    /// Runs after an event has left a datagram port down, since sysfs may lag behind.
    recheck: Option<Timer>,
    /// For the send pool's slabs.
    registrar: Arc<Registrar>,
    memlock: Option<u64>,
    /// How much of the program's memory may be registered at once.
    pub most_user_bytes: u64,
    pub runtime: Arc<dyn Runtime>,
    control: OwnedFd,
    data: OwnedFd,
    verbs: V,
}

impl<V: Verbs> Rails<V> {
    /// Opens no device.
    pub fn new(
        mut verbs: V,
        all: &weft_settings::Settings,
        share: HostShare,
    ) -> Result<Self, LinkFailure> {
        let inventory = inventory::first_inventory(&mut verbs, all)?;
        let new_epoll = || {
            epoll::create(epoll::CreateFlags::CLOEXEC)
                .map_err(|errno| LinkFailure::new(format!("epoll_create1: {errno}"), true))
        };
        let own_ports =
            choice::ports_of_rank(&inventory, share.local_rank, |name| verbs.distance(name));
        let own_ports =
            own_ports.iter().map(|own| (own.device.to_owned(), own.port.number)).collect();
        let hides_pages = verbs.hides_pages_from_children();
        let memlock = verbs.memlock_limit();
        // A child would crash on the program's registered pages, and on whatever shares them.
        let user_bytes = if hides_pages { 0 } else { sizes::most_user_bytes(memlock) };
        Ok(Self {
            open: Vec::new(),
            names: Vec::new(),
            quarantined: Vec::new(),
            lost: Vec::new(),
            hosts: HostRecords::default(),
            inventory_life: Some(life_of(&inventory, &[])),
            listing: Listing::new(inventory),
            lists_all_partitions: false,
            warnings: BTreeSet::new(),
            wanted_connections: all.general.connections,
            is_inventory_stale: false,
            refusals: HashMap::default(),
            lacks_memory: false,
            rdma_cm_failure: None,
            settings: all.rdma.clone(),
            cm_ports: all.tcp.tcp_ports,
            share,
            own_ports,
            recheck: None,
            registrar: Registrar::new(verbs.runtime(), sizes::most_slab_bytes(memlock)),
            allows_tcp: all.general.transports.tcp,
            memlock,
            most_user_bytes: user_bytes,
            runtime: verbs.runtime(),
            control: new_epoll()?,
            data: new_epoll()?,
            verbs,
        })
    }

    /// Whether a datagram queue pair waits for `service` to start it again.
    pub fn awaits_restart(&self) -> bool {
        let rails = self.open.iter().flatten().filter(|rail| !rail.has_failed());
        rails.flat_map(Rail::datagram_ports).any(DatagramPort::awaits_restart)
    }

    #[inline]
    pub fn get(&self, rail: u32) -> Option<&Rail<V::Device>> {
        self.open[rail as usize].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, rail: u32) -> Option<&mut Rail<V::Device>> {
        self.open[rail as usize].as_mut()
    }

    pub fn inventory(&self) -> &Inventory {
        &self.listing.inventory
    }

    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    pub fn own_port(&self) -> Option<&PortName> {
        self.own_ports.first()
    }

    pub fn has_all_partitions(&self) -> bool {
        self.lists_all_partitions || self.settings.rdma_pkey.is_some()
    }

    /// Takes effect at the next `refresh_inventory`.
    pub fn list_all_partitions(&mut self) {
        if !std::mem::replace(&mut self.lists_all_partitions, true) {
            self.is_inventory_stale = true;
        }
    }

    /// A pair may be connected many times, and each rank has many.
    pub fn warn_once(&mut self, warning: Warning, events: &mut impl Events) {
        if self.warnings.insert(warning.clone()) {
            events.warning(warning);
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn allows_tcp(&self) -> bool {
        self.allows_tcp
    }

    /// The queue pairs that an open device has for all processes together.
    pub fn most_queue_pairs(&self, device: &str) -> Option<u32> {
        self.open[self.position(device)?].as_ref()?.device().most_queue_pairs()
    }

    /// Whether every usable device has refused us, and none carries `peer` already.
    pub fn has_no_room_for(&self, peer: Peer) -> bool {
        choice::usable_devices(self.inventory()).all(|name| self.refusals.contains_key(name))
            && !self.open.iter().flatten().any(|rail| rail.is_connected_to(peer))
    }

    pub fn memlock(&self) -> Option<u64> {
        self.memlock
    }

    pub fn control_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }

    pub fn data_fd(&self) -> BorrowedFd<'_> {
        self.data.as_fd()
    }

    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Rail<V::Device>> {
        self.open.iter_mut().flatten()
    }

    /// Age alone is no reason to read it again for a pair that `expects_success`.
    pub fn refresh_inventory(&mut self, now: Instant, expects_success: bool) {
        let is_old = self.inventory_life.as_mut().is_none_or(|life| life.is_up(now));
        if self.is_inventory_stale || is_old && !(expects_success && self.lost.is_empty()) {
            let inventory =
                inventory::take(&mut self.verbs, &self.settings, self.lists_all_partitions);
            (self.inventory_life, self.is_inventory_stale) =
                (Some(life_of(&inventory, &self.lost)), false);
            self.listing = Listing::new(inventory);
            self.refusals.clear();
            self.iter_mut().for_each(Rail::forget_port_limits);
        }
    }

    pub fn service(&mut self, now: Instant, events: &mut impl Events) {
        self.inventory_life.take_if(|life| life.is_up(now));
        let rechecks = self.recheck.take_if(|pause| pause.is_up(now)).is_some();
        for (number, slot) in self.open.iter_mut().enumerate() {
            let Some(rail) = slot else { continue };
            let has_changed = rail.service(now, events);
            if has_changed {
                self.is_inventory_stale = true;
                self.hosts.forget_silences();
            }
            let is_down = |rail: &Rail<_>| rail.datagram_ports().iter().any(DatagramPort::is_down);
            if has_changed && !rail.datagram_ports().is_empty() || rechecks && is_down(rail) {
                let Inventory { devices } = inventory::take(&mut self.verbs, &self.settings, false);
                let adapter = devices.iter().find(|adapter| adapter.name == self.names[number]);
                rail.update_datagram_ports(adapter, &self.settings);
                if has_changed && is_down(rail) {
                    self.recheck = Some(Timer::new(BRIEF_LIFE));
                }
            }
            if rail.has_failed() {
                // The descriptors of a device that has been removed stay readable for ever.
                unwatch([&self.data, &self.control], rail.device());
                // A driver that has reset its device serves only new contexts.
                if !rail.has_connections() {
                    (*slot, self.is_inventory_stale) = (None, true);
                    self.quarantined.push(number as u32);
                    self.lost.push(std::mem::take(&mut self.names[number]));
                }
            }
        }
    }

    /// Lets new devices have the numbers of closed ones, once no region `has_keys` of them.
    pub fn free_numbers(&mut self, mut has_keys: impl FnMut(u32) -> bool) {
        self.quarantined.retain(|&number| has_keys(number));
    }

    pub fn next_event(&mut self) -> Option<(Peer, ConnectionId, ConnectionEvent)> {
        self.open.iter_mut().enumerate().find_map(|(rail, open)| {
            let (peer, connection, event) = open.as_mut()?.next_event()?;
            Some((peer, ConnectionId { rail: rail as u32, connection: connection as u32 }, event))
        })
    }

    /// Makes a connection at our `end` of a path, and opens its device if this is the first. While
    /// that is pending, it is called again with the same arguments, or cancelled.
    pub fn poll_connection(&mut self, peer: Peer, end: &End) -> Poll<Result<ConnectionId, Error>> {
        let outcome = ready!(self.try_connection(peer, end));
        self.lacks_memory |= matches!(outcome, Err(Error { errno: libc::ENOMEM, .. }));
        match outcome {
            Ok(_) => self.refusals.remove(&end.device),
            Err(error) => self.refusals.insert(end.device.clone(), error),
        };
        Poll::Ready(outcome)
    }

    pub fn cancel_connection(&mut self, peer: Peer) {
        self.iter_mut().for_each(|rail| rail.cancel_connection(peer));
    }

    fn position(&self, device: &str) -> Option<usize> {
        self.names.iter().position(|name| name == device)
    }

    fn try_connection(&mut self, peer: Peer, end: &End) -> Poll<Result<ConnectionId, Error>> {
        let rail = self.rail_of(&end.device, &end.address)?;
        let open = self.open[rail].as_mut().expect("a rail with a name is open");
        let quota =
            self.share.quota(open.device(), open.datagram_ports().len(), self.wanted_connections);
        let connection =
            ready!(open.poll_connection(peer, (end.port, end.partition_index()), quota))?;
        Poll::Ready(Ok(ConnectionId { rail: rail as u32, connection: connection as u32 }))
    }

    /// The number of a device, which is opened if need be. `address` is one of its own.
    fn rail_of(&mut self, device: &str, address: &Address) -> Result<usize, Error> {
        match (self.position(device), self.refusals.get(device)) {
            (Some(rail), _) => Ok(rail),
            (None, Some(&error)) => Err(error),
            (None, None) => self.open_device(device, address),
        }
    }

    fn open_device(&mut self, name: &str, address: &Address) -> Result<usize, Error> {
        let device = match self.settings.rdma_connect {
            Connect::Exchange => self.verbs.open(name, address)?,
            Connect::Rdmacm => self.verbs.open_for_cm(name, address)?,
        };
        let rails = choice::rails_of(self.inventory()).len();
        let is_iwarp = address.protocol == Protocol::Iwarp;
        let rail = Rail::new(
            (device, self.registrar.clone()),
            is_iwarp,
            &self.settings,
            (self.memlock, rails),
        )?;
        let watch = |set: &OwnedFd, fd| {
            epoll::add(set, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
                .map_err(|errno| Error { verb: "epoll_ctl", errno: errno.raw_os_error() })
        };
        watch(&self.data, rail.device().wakeup_fd())?;
        rail.device().event_fds().into_iter().try_for_each(|fd| watch(&self.control, fd))?;
        let is_free = |&number: &usize| {
            self.open[number].is_none() && !self.quarantined.contains(&(number as u32))
        };
        let number = (0..self.open.len()).find(is_free).unwrap_or(self.open.len());
        if number == self.open.len() {
            self.open.push(None);
            self.names.push(String::new());
        }
        (self.open[number], self.names[number]) = (Some(rail), name.to_owned());
        self.lost.retain(|lost| lost != name);
        Ok(number)
    }
}

fn unwatch([data, control]: [&OwnedFd; 2], device: &impl Device) {
    let _ = epoll::delete(data, device.wakeup_fd());
    for fd in device.event_fds() {
        let _ = epoll::delete(control, fd);
    }
}

fn life_of(inventory: &Inventory, lost_devices: &[String]) -> Timer {
    let is_whole = lost_devices.is_empty() && choice::usable_devices(inventory).next().is_some();
    Timer::new(if is_whole { INVENTORY_LIFE } else { BRIEF_LIFE })
}

impl<V: Verbs> Index<ConnectionId> for Rails<V> {
    type Output = Rail<V::Device>;

    #[inline]
    fn index(&self, id: ConnectionId) -> &Self::Output {
        self.open[id.rail as usize].as_ref().expect(IN_USE)
    }
}

impl<V: Verbs> IndexMut<ConnectionId> for Rails<V> {
    #[inline(always)]
    fn index_mut(&mut self, id: ConnectionId) -> &mut Self::Output {
        self.open[id.rail as usize].as_mut().expect(IN_USE)
    }
}
