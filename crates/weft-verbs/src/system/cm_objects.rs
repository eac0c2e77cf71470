//! Owners of librdmacm objects.

use std::net::{IpAddr, SocketAddr};
use std::ptr;
use std::sync::Arc;

use socket2::SockAddr;

use crate::error::{Error, Result};
use crate::sys::cm::*;
use crate::sys::ibv::ibv_qp_attr;

/// The wait for an address or a route. It doubles after each time-out, up to the second figure,
/// since a fabric answers slowly while a large job starts.
const RESOLVE_MILLISECONDS: i32 = 2000;
const MOST_RESOLVE_MILLISECONDS: i32 = 8000;

/// What the active end has to resolve.
#[derive(Clone, Copy)]
pub struct Resolution {
    from: IpAddr,
    to: SocketAddr,
    resolve_milliseconds: i32,
}

impl Resolution {
    pub fn new(from: IpAddr, to: SocketAddr) -> Self {
        Self { from, to, resolve_milliseconds: RESOLVE_MILLISECONDS }
    }

    /// False if the wait is already the longest.
    pub fn wait_longer(&mut self) -> bool {
        self.resolve_milliseconds *= 2;
        self.resolve_milliseconds <= MOST_RESOLVE_MILLISECONDS
    }
}

pub struct Channel {
    pub cm: &'static Cm,
    pub raw: *mut rdma_event_channel,
}

// SAFETY: librdmacm is thread-safe.
unsafe impl Send for Channel {}
// SAFETY: any thread may call librdmacm on a shared object, and only `drop` destroys it.
unsafe impl Sync for Channel {}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: every id holds the channel, so they are gone.
        unsafe { (self.cm.rdma_destroy_event_channel)(self.raw) };
    }
}

pub struct Id {
    pub channel: Arc<Channel>,
    pub raw: *mut rdma_cm_id,
}

// SAFETY: librdmacm is thread-safe.
unsafe impl Send for Id {}
// SAFETY: any thread may call librdmacm on a shared object, and only `drop` destroys it.
unsafe impl Sync for Id {}

impl Id {
    pub fn new(channel: &Arc<Channel>) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the channel is alive.
        Error::check("rdma_create_id", unsafe {
            (channel.cm.rdma_create_id)(channel.raw, &mut raw, ptr::null_mut(), RDMA_PS_TCP)
        })?;
        Ok(Self { channel: channel.clone(), raw })
    }

    pub fn bind(&self, at: SocketAddr) -> Result<()> {
        let address = SockAddr::from(at);
        // SAFETY: the id is alive, and the library copies the address.
        Error::check("rdma_bind_addr", unsafe {
            (self.channel.cm.rdma_bind_addr)(self.raw, address.as_ptr().cast())
        })
    }

    pub fn resolve_address(
        &self,
        Resolution { from, to, resolve_milliseconds }: Resolution,
    ) -> Result<()> {
        let (from, to) = (SockAddr::from(SocketAddr::new(from, 0)), SockAddr::from(to));
        let resolve = self.channel.cm.rdma_resolve_addr;
        // SAFETY: the id is alive, and the library copies the addresses.
        Error::check("rdma_resolve_addr", unsafe {
            resolve(self.raw, from.as_ptr().cast(), to.as_ptr().cast(), resolve_milliseconds)
        })
    }

    pub fn resolve_route(&self, resolution: Resolution) -> Result<()> {
        // SAFETY: the id is alive.
        Error::check("rdma_resolve_route", unsafe {
            (self.channel.cm.rdma_resolve_route)(self.raw, resolution.resolve_milliseconds)
        })
    }

    /// What a queue pair needs in order to enter `qp_state`. This takes rdma-core 23.
    pub fn attributes(&self, qp_state: u32) -> Result<ibv_qp_attr> {
        let verb = "rdma_init_qp_attr";
        let ask = self.channel.cm.rdma_init_qp_attr.ok_or(Error::unsupported(verb))?;
        let mut attributes = ibv_qp_attr { qp_state, ..Default::default() };
        // SAFETY: the id is alive, and both outputs are writable.
        Error::check(verb, unsafe { ask(self.raw, &mut attributes, &mut 0) })?;
        Ok(attributes)
    }

    pub fn establish(&self) -> Result<()> {
        let verb = "rdma_establish";
        let establish = self.channel.cm.rdma_establish.ok_or(Error::unsupported(verb))?;
        // SAFETY: the id is alive, and has had its response.
        Error::check(verb, unsafe { establish(self.raw) })
    }

    pub fn set_traffic_class(&self, mut class: u8) -> Result<()> {
        if class == 0 {
            return Ok(());
        }
        let set = self.channel.cm.rdma_set_option;
        // SAFETY: the id is alive, and this option is one byte.
        Error::check("rdma_set_option", unsafe {
            set(self.raw, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, (&raw mut class).cast(), 1)
        })
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the id is ours, and every event is acknowledged as soon as it is read.
        unsafe { (self.channel.cm.rdma_destroy_id)(self.raw) };
    }
}
