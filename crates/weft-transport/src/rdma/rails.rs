//! This host's side of all paths: its inventory, and the devices that have been opened.

use std::ops::{Index, IndexMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::event::epoll;
use weft_settings::rdma::Rdma as Settings;
use weft_verbs::inventory::{Inventory, Protocol};
use weft_verbs::{Device, Error, Verbs};

use super::choice::{self, End};
use super::memory::Allowance;
use super::messages::Trial;
use super::rail::{Notice, Rail};
use super::sizes::most_user_bytes;
use super::timer::Timer;
use crate::link::{Events, Failure};
use crate::peer::Peer;

/// Devices that are not open report no changes, so the inventory is also taken again when old.
const INVENTORY_LIFE: Duration = Duration::from_secs(30);

/// Where a connection is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    rail: u32,
    connection: u32,
}

impl Place {
    pub fn rail(self) -> u32 {
        self.rail
    }

    #[inline]
    pub fn connection(self) -> usize {
        self.connection as usize
    }
}

pub struct Rails<V: Verbs> {
    open: Vec<Rail<V::Device>>,
    names: Vec<String>,
    /// By host: what last worked, so that its other ranks need not wait for the same failures.
    pub proven: HashMap<String, Trial>,
    inventory: Inventory,
    /// `None` once the inventory is known to be out of date.
    inventory_life: Option<Timer>,
    settings: Settings,
    memlock: Option<u64>,
    allowance: Allowance,
    control: OwnedFd,
    data: OwnedFd,
    verbs: V,
}

impl<V: Verbs> Rails<V> {
    /// Fails unless some port could be used. Opens no device.
    pub fn new(mut verbs: V, settings: Settings) -> Result<Self, Failure> {
        let surprise = |reason| Failure { reason, surprising: true };
        let inventory = choice::restrict(verbs.inventory(), &settings);
        if inventory.devices.is_empty() {
            let reason = "there is no RDMA device".to_owned();
            return Err(Failure { reason, surprising: settings.rdma_device.is_some() });
        }
        check(&settings).map_err(surprise)?;
        if let Some(obstacles) = choice::why_unusable(&inventory) {
            let lines: String =
                obstacles.iter().map(|line| format!("\n  skipped  {line}")).collect();
            return Err(surprise(format!("no port is usable{lines}")));
        }
        let new_epoll = || {
            epoll::create(epoll::CreateFlags::CLOEXEC)
                .map_err(|errno| surprise(format!("epoll_create1: {errno}")))
        };
        let memlock = verbs.memlock_limit();
        Ok(Self {
            open: Vec::new(),
            names: Vec::new(),
            proven: HashMap::default(),
            inventory,
            inventory_life: Some(Timer::new(INVENTORY_LIFE)),
            settings,
            memlock,
            allowance: Allowance::new(most_user_bytes(memlock)),
            control: new_epoll()?,
            data: new_epoll()?,
            verbs,
        })
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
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
        self.open.iter_mut()
    }

    pub fn refresh_inventory(&mut self, now: Instant) {
        if self.inventory_life.as_mut().is_none_or(|life| life.is_up(now)) {
            self.inventory = choice::restrict(self.verbs.inventory(), &self.settings);
            self.inventory_life = Some(Timer::new(INVENTORY_LIFE));
        }
    }

    pub fn service(&mut self, now: Instant, events: &mut impl Events) {
        self.inventory_life.take_if(|life| life.is_up(now));
        for rail in &mut self.open {
            if rail.service(now, events) {
                self.inventory_life = None;
            }
            if rail.has_failed() {
                // The descriptors of a device that has been removed stay readable for ever.
                let _ = epoll::delete(&self.data, rail.device().wakeup_fd());
                for fd in rail.device().event_fds() {
                    let _ = epoll::delete(&self.control, fd);
                }
            }
        }
    }

    pub fn next_notice(&mut self) -> Option<(Peer, Place, Notice)> {
        self.open.iter_mut().enumerate().find_map(|(rail, open)| {
            let (peer, connection, notice) = open.next_notice()?;
            Some((peer, Place { rail: rail as u32, connection: connection as u32 }, notice))
        })
    }

    /// Makes a connection at our `end` of a path, and opens its device if this is the first.
    pub fn add_connection(&mut self, peer: Peer, end: &End) -> Result<Place, Error> {
        let rail = match self.names.iter().position(|name| *name == end.device) {
            Some(rail) => rail,
            None => self.open_device(end)?,
        };
        let connection = self.open[rail].add_connection(peer, end.port, end.partition_index())?;
        Ok(Place { rail: rail as u32, connection: connection as u32 })
    }

    fn open_device(&mut self, end: &End) -> Result<usize, Error> {
        let device = self.verbs.open(&end.device, &end.address)?;
        let is_iwarp = end.address.protocol == Protocol::Iwarp;
        let may_share = self.settings.rdma_shared_receives;
        let rail = Rail::new(device, is_iwarp, may_share, self.memlock, self.allowance.clone())?;
        let watch = |set: &OwnedFd, fd| {
            epoll::add(set, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
                .map_err(|errno| Error { verb: "epoll_ctl", errno: errno.raw_os_error() })
        };
        watch(&self.data, rail.device().wakeup_fd())?;
        rail.device().event_fds().into_iter().try_for_each(|fd| watch(&self.control, fd))?;
        self.open.push(rail);
        self.names.push(end.device.clone());
        Ok(self.open.len() - 1)
    }
}

fn check(settings: &Settings) -> Result<(), String> {
    let ranges = [
        ("WEFT_RDMA_SERVICE_LEVEL", settings.rdma_service_level, 0, 15),
        ("WEFT_RDMA_ACK_TIMEOUT", settings.rdma_ack_timeout, 1, 31),
    ];
    match ranges.into_iter().find(|&(_, value, least, most)| !(least..=most).contains(&value)) {
        Some((name, value, least, most)) => {
            Err(format!("{name}={value} is not valid: expected a number from {least} to {most}"))
        }
        None => Ok(()),
    }
}

impl<V: Verbs> Index<Place> for Rails<V> {
    type Output = Rail<V::Device>;

    #[inline]
    fn index(&self, place: Place) -> &Self::Output {
        &self.open[place.rail as usize]
    }
}

impl<V: Verbs> IndexMut<Place> for Rails<V> {
    #[inline]
    fn index_mut(&mut self, place: Place) -> &mut Self::Output {
        &mut self.open[place.rail as usize]
    }
}
