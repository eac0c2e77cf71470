//! The verbs of this host's libibverbs and librdmacm.

mod calls;
mod device;
mod objects;

use std::sync::Once;

use calls::Calls;
use device::SystemDevice;
use objects::{Context, DeviceList};

use crate::error::{Error, Result};
use crate::inventory::{Adapter, Address, Inventory, Protocol};
use crate::seam::Verbs;
use crate::sys::cm::Cm;
use crate::sys::ibv::{IBV_FORK_UNNEEDED, Ibv};
use crate::sysfs::Sysfs;

/// This host's RDMA stack. The libraries are loaded only if there is a device.
#[derive(Debug, Default)]
pub struct System;

impl Verbs for System {
    type Device = SystemDevice;

    fn inventory(&mut self) -> Inventory {
        let Some(sysfs) = Sysfs::of_this_host() else {
            return Inventory::default();
        };
        let mut inventory = sysfs.inventory();
        let listed = load().map(DeviceList::new);
        for device in &mut inventory.devices {
            device.obstacle = match &listed {
                Err(error) => Some(format!("{error}; install libibverbs1 and ibverbs-providers")),
                Ok(list) if list.find(&device.name).is_none() => {
                    Some(sysfs.why_unlisted(&device.name))
                }
                Ok(_) => iwarp_obstacle(device),
            };
        }
        inventory
    }

    fn open(&mut self, name: &str, address: &Address) -> Result<SystemDevice> {
        let missing = |verb| Error { verb, errno: libc::ELIBACC };
        let ibv = load().map_err(|_| missing("loading libibverbs"))?;
        if address.protocol != Protocol::Iwarp {
            return SystemDevice::new(Context::open(ibv, name)?, None);
        }
        // librdmacm opens a context of its own in any case, so use that one.
        let cm = Cm::get().map_err(|_| missing("loading librdmacm"))?;
        let calls = Calls::new(cm)?;
        // SAFETY: librdmacm keeps its contexts open for as long as it is loaded.
        let context = unsafe { Context::borrow(ibv, calls.context_at(address.ip())?, name) }?;
        SystemDevice::new(context, Some(calls))
    }

    fn memlock_limit(&mut self) -> Option<u64> {
        crate::memlock::raise_memlock_limit()
    }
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
        // SAFETY: neither call has preconditions.
        unsafe {
            if ibv.ibv_is_fork_initialized.is_none_or(|ask| ask() != IBV_FORK_UNNEEDED) {
                (ibv.ibv_fork_init)();
            }
        }
    });
    Ok(ibv)
}

fn iwarp_obstacle(device: &Adapter) -> Option<String> {
    let mut addresses = device.ports.iter().flat_map(|port| &port.addresses);
    addresses.find(|address| address.protocol == Protocol::Iwarp)?;
    if let Err(error) = Cm::get() {
        return Some(format!("{error}; install librdmacm1"));
    }
    let node = "/dev/infiniband/rdma_cm";
    let error = std::fs::File::options().read(true).write(true).open(node).err()?;
    Some(format!("cannot open {node}: {error}; run `modprobe rdma_ucm`"))
}
