//! Owners of libibverbs objects. Each keeps alive those that it was made from.
//!
//! A failure to destroy an object is ignored: the kernel frees it when the process ends.

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::sys::ibv::*;

/// The devices that libibverbs can open.
pub struct DeviceList {
    ibv: &'static Ibv,
    list: *mut *mut ibv_device,
    len: usize,
}

impl DeviceList {
    pub fn new(ibv: &'static Ibv) -> Self {
        let mut len = 0;
        // SAFETY: `len` is writable.
        let list = unsafe { (ibv.ibv_get_device_list)(&mut len) };
        Self { ibv, list, len: if list.is_null() { 0 } else { len as usize } }
    }

    pub fn find(&self, name: &str) -> Option<*mut ibv_device> {
        // SAFETY: the list holds `len` valid devices until it is freed.
        let mut devices = (0..self.len).map(|index| unsafe { *self.list.add(index) });
        // SAFETY: each device is valid while the list lives.
        devices.find(|&device| unsafe { is_named(device, name) })
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        if !self.list.is_null() {
            // SAFETY: the list is ours, and an open context holds its own reference to its device.
            unsafe { (self.ibv.ibv_free_device_list)(self.list) };
        }
    }
}

/// # Safety
/// `device` is valid.
unsafe fn is_named(device: *mut ibv_device, name: &str) -> bool {
    // SAFETY: the library ends the name with a null byte.
    unsafe { CStr::from_ptr((*device).name.as_ptr()) }.to_bytes() == name.as_bytes()
}

pub struct Context {
    pub ibv: &'static Ibv,
    pub raw: *mut ibv_context,
    is_ours: bool,
}

impl Context {
    pub fn open(ibv: &'static Ibv, name: &str) -> Result<Self> {
        let list = DeviceList::new(ibv);
        let device =
            list.find(name).ok_or(Error { verb: "ibv_get_device_list", errno: libc::ENODEV })?;
        // SAFETY: the list is still alive.
        let raw =
            Error::check_pointer("ibv_open_device", unsafe { (ibv.ibv_open_device)(device) })?;
        Ok(Self { ibv, raw, is_ours: true })
    }

    /// The device's folder in sysfs.
    pub fn folder(&self) -> PathBuf {
        // SAFETY: a context's device is valid while it is open, and its name ends in a null byte.
        let name = unsafe { CStr::from_ptr((*(*self.raw).device).name.as_ptr()) };
        Path::new("/sys/class/infiniband").join(&*name.to_string_lossy())
    }

    /// Fails unless the context is on the device `name`.
    ///
    /// # Safety
    /// `raw` is null, or a context that is never closed.
    pub unsafe fn borrow(ibv: &'static Ibv, raw: *mut ibv_context, name: &str) -> Result<Self> {
        // SAFETY: a context's device is valid while it is open.
        if raw.is_null() || !unsafe { is_named((*raw).device, name) } {
            return Err(Error { verb: "rdma_bind_addr", errno: libc::ENODEV });
        }
        Ok(Self { ibv, raw, is_ours: false })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: everything made from the context holds it, so all of that is gone.
            unsafe { (self.ibv.ibv_close_device)(self.raw) };
        }
    }
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Context {}
// SAFETY: any thread may call libibverbs on a shared context.
unsafe impl Sync for Context {}

/// A libibverbs object that is destroyed on drop, before its parents are let go.
pub struct Owned<T, Parents> {
    pub raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> i32,
    _parents: Parents,
}

impl<T, Parents> Owned<T, Parents> {
    /// Takes what `verb` has just returned.
    ///
    /// # Safety
    /// `raw` is null or a new object, `destroy` is its destructor, and it needs only `parents`.
    pub unsafe fn new(
        verb: &'static str,
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> i32,
        parents: Parents,
    ) -> Result<Self> {
        Ok(Self { raw: Error::check_pointer(verb, raw)?, destroy, _parents: parents })
    }
}

impl<T, Parents> Drop for Owned<T, Parents> {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and its children hold it, so they are gone.
        unsafe { (self.destroy)(self.raw) };
    }
}

// SAFETY: libibverbs is thread-safe.
unsafe impl<T, Parents: Send> Send for Owned<T, Parents> {}
// SAFETY: any thread may call libibverbs on a shared object, and only `drop` destroys it.
unsafe impl<T, Parents: Sync> Sync for Owned<T, Parents> {}

pub type RawDomain = Arc<Owned<ibv_pd, Arc<Context>>>;
pub type Channel = Arc<Owned<ibv_comp_channel, Arc<Context>>>;

#[derive(Clone)]
pub struct CompletionQueue(pub(super) Arc<Owned<ibv_cq, Channel>>);

#[derive(Clone)]
pub struct SharedQueue(pub(super) Arc<Owned<ibv_srq, RawDomain>>);

pub struct AddressHandle(pub(super) Owned<ibv_ah, RawDomain>);

pub type RawQueuePair = Owned<ibv_qp, (RawDomain, CompletionQueue, Option<SharedQueue>)>;

/// # Safety
/// `fd` is open.
pub unsafe fn set_nonblocking(fd: RawFd) -> Result<()> {
    // SAFETY: the descriptor is open, and is borrowed only for this one call.
    rustix::io::ioctl_fionbio(unsafe { BorrowedFd::borrow_raw(fd) }, true)
        .map_err(|errno| Error { verb: "ioctl(FIONBIO)", errno: errno.raw_os_error() })
}
