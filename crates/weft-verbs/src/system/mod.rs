//! The verbs of this host's libibverbs and librdmacm.

mod background;
mod cm_objects;
mod connector;
mod device;
mod domain;
mod helper;
mod monitor;
mod objects;
mod page_lock;
mod rdma_cm;
mod runtime;
mod transitions;

use std::sync::{Arc, Once};

use device::SystemDevice;
use objects::{Context, DeviceList};
use rdma_cm::{ConnectionManager, cm_address};
use runtime::SystemRuntime;

use crate::error::{Error, Result};
use crate::inventory::{Adapter, Address, Inventory, Obstacle, Protocol};
use crate::runtime::Runtime;
use crate::seam::Verbs;
use crate::sys::cm::Cm;
use crate::sys::ibv::{IBV_FORK_UNNEEDED, Ibv};
use crate::sysfs::Sysfs;

/// This host's RDMA stack. The libraries are loaded only if there is a device.
#[derive(Debug, Default)]
pub struct System;

impl System {
    fn list(read: fn(&Sysfs) -> Inventory) -> Inventory {
        let Some(sysfs) = Sysfs::of_this_host() else {
            return Inventory::default();
        };
        let mut inventory = read(&sysfs);
        let listed = load().map(DeviceList::new);
        for device in &mut inventory.devices {
            device.obstacle = match &listed {
                Err(error) => Some(Obstacle::new(
                    *error,
                    "install libibverbs1 and ibverbs-providers (libibverbs on Red Hat)",
                )),
                Ok(list) if list.find(&device.name).is_none() => {
                    Some(sysfs.why_unlisted(&device.name))
                }
                Ok(_) => iwarp_obstacle(device, &sysfs),
            };
        }
        inventory
    }
}

impl Verbs for System {
    type Device = SystemDevice;

    fn inventory(&mut self) -> Inventory {
        Self::list(Sysfs::inventory)
    }

    fn brief_inventory(&mut self) -> Inventory {
        Self::list(Sysfs::brief_inventory)
    }

    fn distance(&mut self, name: &str) -> u32 {
        let folder = std::path::Path::new("/sys/class/infiniband").join(name);
        Sysfs::at("/".as_ref(), Vec::new()).distance_from_here(&folder)
    }

    fn open(&mut self, name: &str, address: &Address) -> Result<SystemDevice> {
        if address.protocol == Protocol::Iwarp {
            return self.open_for_cm(name, address);
        }
        let ibv = load().map_err(|_| missing("loading libibverbs"))?;
        SystemDevice::new(Context::open(ibv, name)?, Err(Error::unsupported("rdma_create_id")))
    }

    /// librdmacm opens a context of its own in any case, so that is the one to use. Where it cannot,
    /// it hides the reason. Opening the device directly then either gives that reason, or a device
    /// that can do everything but make calls.
    fn open_for_cm(&mut self, name: &str, address: &Address) -> Result<SystemDevice> {
        let ibv = load().map_err(|_| missing("loading libibverbs"))?;
        let borrow = || {
            let rdma_cm =
                ConnectionManager::new(ibv, Cm::get().map_err(|_| missing("loading librdmacm"))?)?;
            let raw = rdma_cm.context_at(cm_address(address)?)?;
            // SAFETY: librdmacm keeps its contexts open for as long as it is loaded.
            Ok((unsafe { Context::borrow(ibv, raw, name) }?, rdma_cm))
        };
        match borrow() {
            Ok((context, rdma_cm)) => SystemDevice::new(context, Ok(rdma_cm)),
            Err(error) => {
                let context = Context::open(ibv, name)?;
                if address.protocol == Protocol::Iwarp {
                    return Err(error);
                }
                SystemDevice::new(context, Err(error))
            }
        }
    }

    fn memlock_limit(&mut self) -> Option<u64> {
        crate::memlock::raise_memlock_limit()
    }

    fn hides_pages_from_children(&mut self) -> bool {
        fork_is_safe() != Some(true)
    }

    fn runtime(&self) -> Arc<dyn Runtime> {
        Arc::new(SystemRuntime)
    }
}

fn missing(verb: &'static str) -> Error {
    Error { verb, errno: libc::ELIBACC }
}

/// Whether the kernel gives the child of a `fork` its own copy of pinned pages. `None` if
/// libibverbs is missing, or too old to say.
pub fn fork_is_safe() -> Option<bool> {
    let ask = Ibv::get().ok()?.ibv_is_fork_initialized?;
    // SAFETY: the call has no preconditions.
    Some(unsafe { ask() } == IBV_FORK_UNNEEDED)
}

fn load() -> std::result::Result<&'static Ibv, &'static str> {
    static PREPARED: Once = Once::new();
    let ibv = Ibv::get()?;
    PREPARED.call_once(|| {
        // The library warns about a low limit as it starts.
        crate::memlock::raise_memlock_limit();
        // Before Linux 5.12, a write after `fork` parts a process from the pages that it has
        // pinned, unless they are hidden from the child. `ibv_fork_init` has the library hide them
        // while they are registered. It fails only if the program has registered memory itself, and
        // has so made its own choice.
        if fork_is_safe() != Some(true) {
            // SAFETY: the call has no preconditions.
            unsafe { (ibv.ibv_fork_init)() };
        }
    });
    Ok(ibv)
}

fn iwarp_obstacle(device: &Adapter, sysfs: &Sysfs) -> Option<Obstacle> {
    let mut addresses = device.ports.iter().flat_map(|port| &port.addresses);
    addresses.find(|address| address.protocol == Protocol::Iwarp)?;
    match Cm::get() {
        Ok(_) => sysfs.why_closed("rdma_cm", "rdma_ucm"),
        Err(error) => Some(Obstacle::new(error, "install librdmacm1 (librdmacm on Red Hat)")),
    }
}
