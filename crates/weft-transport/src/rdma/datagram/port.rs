//! One of a rank's ports that has datagrams: its queue pair, its state, and its address handles.

use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use weft_settings::rdma::Rdma as Settings;
use weft_verbs::inventory::{Address, Port};
use weft_verbs::{
    AddressAttributes, DatagramBinding, Device, Error, PendingHandle, PortLimits, RemoteQueuePair,
};

use super::address::PublishedPort;
use super::queue::DatagramQueue;
use crate::post::Post;
use crate::rdma::choice;
use crate::rdma::timer::Timer;

/// After a refusal, of an address or of a restart.
const PAUSE: Duration = Duration::from_secs(2);

/// A remote port, and the way to it. All its ranks share one address handle.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Neighbour {
    /// Which of our port's published addresses packets come from.
    pub source: u8,
    pub lid: u16,
    pub gid: Ipv6Addr,
}

struct Route<D: Device> {
    to: Neighbour,
    uses_grh: bool,
    /// Made at the first send.
    handle: Option<PendingHandle<D::AddressHandle>>,
}

/// How the port is set up at present.
#[derive(PartialEq, Eq)]
struct Setup {
    partition_index: u16,
    mtu: u32,
    /// By published address: its GID index and its traffic class, unless it has gone.
    sources: Vec<Option<(u8, u8)>>,
    service_level: u8,
}

pub struct DatagramPort<D: Device> {
    /// Declared before the handles, which its requests use.
    pub queue: DatagramQueue<D>,
    pub published: PublishedPort,
    q_key: u32,
    /// `None` while the port is down.
    setup: Option<Setup>,
    routes: Vec<Route<D>>,
    by_neighbour: HashMap<Neighbour, u32>,
    /// Handles that are out of date, each with the last request that may use it.
    retired: Vec<(u64, PendingHandle<D::AddressHandle>)>,
    /// Runs while an address has been refused, and likewise for a restart.
    route_pause: Option<Timer>,
    restart_pause: Option<Timer>,
}

impl<D: Device> DatagramPort<D> {
    /// It is down until `update`.
    pub fn new(queue: DatagramQueue<D>, published: PublishedPort, q_key: u32) -> Self {
        let (setup, routes, by_neighbour, retired, route_pause, restart_pause) = Default::default();
        Self {
            queue,
            published,
            q_key,
            setup,
            routes,
            by_neighbour,
            retired,
            route_pause,
            restart_pause,
        }
    }

    /// The number of the route to a remote port.
    pub fn route_to(&mut self, to: Neighbour, needs_grh: bool) -> u32 {
        let route = *self.by_neighbour.entry(to).or_insert_with(|| {
            self.routes.push(Route { to, uses_grh: needs_grh, handle: None });
            self.routes.len() as u32 - 1
        });
        if needs_grh {
            self.add_grh(route);
        }
        route
    }

    pub fn add_grh(&mut self, route: u32) {
        if !std::mem::replace(&mut self.routes[route as usize].uses_grh, true) {
            self.retire(route as usize);
        }
    }

    /// The port's MTU, or `None` while the route is known not to work.
    #[inline]
    pub fn mtu(&self, route: u32) -> Option<u32> {
        let (setup, route) = (self.setup.as_ref()?, &self.routes[route as usize]);
        let works = setup.sources[usize::from(route.to.source)].is_some()
            && !route.is_refused()
            && self.restart_pause.is_none();
        works.then_some(setup.mtu)
    }

    /// What is sent on a route that does not work is lost.
    #[inline]
    pub fn send(
        &mut self,
        device: &D,
        (route, pair): (u32, RemoteQueuePair),
        parts: &[&[u8]],
    ) -> Post {
        let handle = self.routes[route as usize].handle.as_ref().and_then(|handle| handle.get());
        let Some(Ok(handle)) = handle else { return self.resolve(device, (route, pair), parts) };
        // SAFETY: a handle is dropped only after the queue, or through `retired`.
        if unsafe { self.queue.send(device, (handle, pair), parts) } {
            Post::Done
        } else {
            Post::Again
        }
    }

    #[cold]
    fn resolve(&mut self, device: &D, to: (u32, RemoteQueuePair), parts: &[&[u8]]) -> Post {
        let route = &mut self.routes[to.0 as usize];
        let Some(setup) = &self.setup else { return Post::Done };
        let Some((index, traffic_class)) = setup.sources[usize::from(route.to.source)] else {
            return Post::Done;
        };
        let address = AddressAttributes {
            port: self.published.port.number,
            remote_lid: route.to.lid,
            grh: route.uses_grh.then_some((index, route.to.gid)),
            service_level: setup.service_level,
            traffic_class,
        };
        match route.handle.get_or_insert_with(|| device.create_address_handle(address)).get() {
            None => Post::Again,
            Some(Ok(_)) => self.send(device, to, parts),
            // Older kernels and libraries do not say that a virtual function needs a GRH.
            Some(Err(Error { errno: libc::EINVAL, .. })) if !route.uses_grh => {
                self.add_grh(to.0);
                self.resolve(device, to, parts)
            }
            Some(Err(_)) => {
                self.note_refusals();
                Post::Done
            }
        }
    }

    /// Has any address that was refused tried again after a pause.
    pub fn note_refusals(&mut self) {
        self.route_pause.get_or_insert(Timer::new(PAUSE));
    }

    /// Takes the port's state from a new inventory. It is down if that does not list it.
    pub fn update(&mut self, device: &D, port: Option<(&Port, PortLimits)>, settings: &Settings) {
        let setup = port.and_then(|(port, limits)| self.setup_of(port, limits, settings));
        // Requests may be stuck on a port that has been down, and a queue pair keeps its partition.
        if setup != self.setup {
            self.queue.stop(device);
            (self.setup, self.restart_pause) = (setup, None);
        }
        // An address that has gone and come back may look the same, and is not.
        (0..self.routes.len()).for_each(|route| self.retire(route));
    }

    fn setup_of(&self, port: &Port, limits: PortLimits, settings: &Settings) -> Option<Setup> {
        let partition_index = match self.published.port.partitions.first() {
            Some(ours) => port.partitions.iter().find(|it| it.number() == ours.number())?.index,
            None => 0,
        };
        let source = |ours: &Address| {
            let is_same = |it: &&Address| (it.protocol, it.gid) == (ours.protocol, ours.gid);
            let index = port.addresses.iter().find(is_same)?.index;
            Some((index, choice::traffic_class(settings, ours.protocol, limits.traffic_class)))
        };
        Some(Setup {
            partition_index,
            mtu: limits.mtu,
            sources: self.published.port.addresses.iter().map(source).collect(),
            service_level: settings.rdma_service_level,
        })
    }

    pub fn is_down(&self) -> bool {
        self.setup.is_none()
    }

    /// Whether `restart` has work.
    pub fn awaits_restart(&self) -> bool {
        !self.queue.is_running && self.setup.is_some() && self.restart_pause.is_none()
    }

    /// Starts a queue pair that is new or has failed. The completion queue must have been drained.
    pub fn restart(&mut self, device: &D) {
        let Some(setup) = self.setup.as_ref().filter(|_| self.awaits_restart()) else { return };
        let (port, partition_index) = (self.published.port.number, setup.partition_index);
        if self
            .queue
            .start(device, DatagramBinding { port, partition_index, q_key: self.q_key })
            .is_err()
        {
            self.restart_pause = Some(Timer::new(PAUSE));
        }
    }

    pub fn service(&mut self, now: Instant) {
        self.restart_pause.take_if(|pause| pause.is_up(now));
        if self.route_pause.take_if(|pause| pause.is_up(now)).is_some() {
            for route in self.routes.iter_mut().filter(|route| route.is_refused()) {
                route.handle = None;
            }
        }
        let (_, completed) = self.queue.progress();
        self.retired.retain(|&(last, _)| last > completed);
    }

    fn retire(&mut self, route: usize) {
        let (posted, _) = self.queue.progress();
        self.retired.extend(self.routes[route].handle.take().map(|handle| (posted, handle)));
    }
}

impl<D: Device> Route<D> {
    #[inline]
    fn is_refused(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| matches!(handle.get(), Some(Err(_))))
    }
}
