//! The library's objects behind one endpoint, and the order in which they close.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::RawFd;
use std::ptr::{self, null_mut};

use crate::error::{Error, Result};
use crate::library::Offer;
use crate::sys::*;

const EVENT_ENTRIES: usize = 1024;

/// Each pointer is null or an open object.
pub struct Objects {
    pub fabric: *mut fid_fabric,
    pub domain: *mut fid_domain,
    pub addresses: *mut fid_av,
    pub queue: *mut fid_cq,
    events: *mut fid,
    pub endpoint: *mut fid_ep,
    /// By the key that was asked for.
    pub regions: BTreeMap<u64, *mut fid_mr>,
    pub mr_mode: c_int,
    pub wait_fd: Option<RawFd>,
}

// SAFETY: under FI_THREAD_DOMAIN any thread may use them, one at a time.
unsafe impl Send for Objects {}

impl Objects {
    pub fn new(offer: &Offer) -> Self {
        Self {
            fabric: null_mut(),
            domain: null_mut(),
            addresses: null_mut(),
            queue: null_mut(),
            events: null_mut(),
            endpoint: null_mut(),
            regions: BTreeMap::new(),
            mr_mode: offer.mr_mode,
            wait_fd: None,
        }
    }

    pub fn open(&mut self, offer: &Offer, message_bytes: usize) -> Result<()> {
        let (info, functions) = (offer.info.list.as_ptr(), offer.info.library.functions);
        // SAFETY: each call gets objects that are open, and attributes that outlive it.
        unsafe {
            self.fabric = make("fi_fabric", |out| {
                (functions.fi_fabric)((*info).fabric_attr, out, null_mut()) as isize
            })?;
            let fabric = self.fabric;
            self.domain = make("fi_domain", |out| {
                invoke!(fabric, ops.domain(fabric, info, out, null_mut()))
            })?;
            let domain = self.domain;
            let mut attributes =
                fi_av_attr { kind: (*(*info).domain_attr).av_type, ..Default::default() };
            self.addresses = make("fi_av_open", |out| {
                invoke!(domain, ops.av_open(domain, &mut attributes, out, null_mut()))
            })?;
            let open_queue = |wait_obj| {
                // The provider chooses the size, which sites tune through its variables.
                let (size, format) = (0, FI_CQ_FORMAT_DATA);
                let mut attributes = fi_cq_attr { size, format, wait_obj, ..Default::default() };
                make("fi_cq_open", |out| {
                    invoke!(domain, ops.cq_open(domain, &mut attributes, out, null_mut()))
                })
            };
            let waitable = open_queue(FI_WAIT_FD);
            self.queue = waitable.clone().or_else(|_| open_queue(FI_WAIT_NONE))?;
            self.endpoint = make("fi_endpoint", |out| {
                invoke!(domain, ops.endpoint(domain, info, out, null_mut()))
            })?;

            let (endpoint, queue) = (self.endpoint.cast::<fid>(), self.queue.cast::<fid>());
            for (object, flags) in [(self.addresses.cast(), 0), (queue, FI_SEND | FI_RECV)] {
                Error::check("fi_ep_bind", invoke!(endpoint, ops.bind(endpoint, object, flags)))?;
            }
            // efa aborts on an error that belongs to no operation, such as a failed handshake with a
            // peer that has died, unless there is an event queue to take it.
            if offer.provider == "efa" {
                let mut attributes = fi_eq_attr { size: EVENT_ENTRIES, ..Default::default() };
                let events = make("fi_eq_open", |out| {
                    invoke!(fabric, ops.eq_open(fabric, &mut attributes, out, null_mut()))
                });
                if let Ok(events) = events {
                    self.events = events;
                    Error::check("fi_ep_bind", invoke!(endpoint, ops.bind(endpoint, events, 0)))?;
                }
            }
            if offer.has_multi_receive {
                let (level, name) = (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV);
                let (value, len) = (ptr::from_ref(&message_bytes).cast(), size_of::<usize>());
                let result = invoke!(self.endpoint, ops.setopt(endpoint, level, name, value, len));
                Error::check("fi_setopt", result)?;
            }
            let result = invoke!(endpoint, ops.control(endpoint, FI_ENABLE, null_mut()));
            Error::check("fi_enable", result)?;
            if waitable.is_ok() {
                // opx takes any wait object, and has none.
                let mut fd: RawFd = -1;
                let result = invoke!(queue, ops.control(queue, FI_GETWAIT, (&raw mut fd).cast()));
                self.wait_fd = (result == 0 && fd >= 0).then_some(fd);
            }
        }
        Ok(())
    }

    /// False if the endpoint would not close, so that the provider may still touch its buffers.
    pub fn close(&mut self) -> bool {
        // SAFETY: each is null or open, and is set to null.
        unsafe {
            // cxi keeps an endpoint that has regions, and efa a region that has receives.
            if self.mr_mode & FI_MR_ENDPOINT != 0 {
                self.close_regions();
            }
            if !close(&mut self.endpoint) {
                self.domain = null_mut();
                self.regions.clear();
                return false;
            }
            self.close_regions();
            close(&mut self.queue);
            close(&mut self.events);
            close(&mut self.addresses);
            close(&mut self.domain);
            close(&mut self.fabric);
        }
        true
    }

    fn close_regions(&mut self) {
        for mut region in std::mem::take(&mut self.regions).into_values() {
            // SAFETY: a region is listed while it is open.
            unsafe { close(&mut region) };
        }
    }
}

/// Has `open` fill in the pointer to a new object.
pub fn make<T>(call: &'static str, open: impl FnOnce(*mut *mut T) -> isize) -> Result<*mut T> {
    let mut object = null_mut();
    Error::check(call, open(&mut object)).map(|_| object)
}

/// # Safety
/// `object` is null, or an open object of the library, all of which start with a `fid`.
pub unsafe fn close<T>(object: &mut *mut T) -> bool {
    let object = std::mem::replace(object, null_mut()).cast::<fid>();
    // SAFETY: it is open, since it is not null.
    object.is_null() || unsafe { invoke!(object, ops.close(object)) } == 0
}
