//! Registered memory.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::rand::{GetRandomFlags, getrandom};

use crate::endpoint::{Local, Remote};
use crate::error::{Error, Result};
use crate::objects::{Objects, close, make};
use crate::sys::*;

/// Tries at a key that no region has.
const KEY_TRIES: usize = 64;

/// Registers memory for one endpoint, and fails once that has closed.
#[derive(Clone)]
pub struct Domain {
    pub(crate) objects: Arc<Mutex<Objects>>,
    pub(crate) key_bytes: usize,
}

/// What may be done to a region, beside this process sending it and writing it to a peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    pub local_write: bool,
    pub remote_read: bool,
    pub remote_write: bool,
}

/// Registered until it is dropped, or its endpoint closes.
pub struct Region {
    domain: Domain,
    requested_key: u64,
    descriptor: *mut c_void,
    key: u64,
    /// The address that peers know as 0.
    origin: u64,
}

// SAFETY: the descriptor is only passed on to the library, by the one thread that is in it.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Domain {
    pub(crate) fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `gpu` is the CUDA device that has the memory.
    ///
    /// # Safety
    /// Whenever an operation uses the region, the memory is valid for `access` and has the pages
    /// that it had during this call. No other thread is in the library during this call, nor while
    /// the result is dropped.
    pub unsafe fn register(
        &self,
        (start, len): (*mut u8, usize),
        access: Access,
        gpu: Option<c_int>,
    ) -> Result<Region> {
        let mut objects = self.objects();
        let refused = |code| Error::Call { call: "fi_mr_regattr", code };
        let (domain, endpoint) = (objects.domain, objects.endpoint);
        if endpoint.is_null() {
            return Err(refused(libc::ESHUTDOWN));
        }
        let mut keys = (0..KEY_TRIES).filter_map(|_| self.random_key());
        let requested_key =
            keys.find(|key| !objects.regions.contains_key(key)).ok_or(refused(libc::ENOKEY))?;
        let flags = |is_set, flags| if is_set { flags } else { 0 };
        let memory = libc::iovec { iov_base: start.cast(), iov_len: len };
        let attributes = fi_mr_attr {
            mr_iov: &memory,
            iov_count: 1,
            access: FI_SEND
                | FI_WRITE
                | flags(access.local_write, FI_RECV | FI_READ)
                | flags(access.remote_read, FI_REMOTE_READ)
                | flags(access.remote_write, FI_REMOTE_WRITE),
            requested_key,
            iface: gpu.map_or(0, |_| FI_HMEM_CUDA),
            cuda: gpu.unwrap_or(0),
            ..Default::default()
        };
        // SAFETY: the domain and the endpoint are open, and the caller answers for the memory.
        let fid_mr { mem_desc: descriptor, key, .. } = unsafe {
            let mut region = make("fi_mr_regattr", |out| {
                invoke!(domain, mr.regattr(domain.cast(), &attributes, 0, out))
            })?;
            if objects.mr_mode & FI_MR_ENDPOINT != 0 {
                attach(region.cast(), endpoint.cast()).inspect_err(|_| _ = close(&mut region))?;
            }
            if (access.remote_read || access.remote_write) && (*region).key == FI_KEY_NOTAVAIL {
                close(&mut region);
                return Err(refused(libc::ENOKEY));
            }
            objects.regions.insert(requested_key, region);
            *region
        };
        let origin = if objects.mr_mode & FI_MR_VIRT_ADDR == 0 { start.addr() as u64 } else { 0 };
        Ok(Region { domain: self.clone(), requested_key, descriptor, key, origin })
    }

    /// A key is all that guards a region from whoever can reach the endpoint.
    fn random_key(&self) -> Option<u64> {
        let mut bytes = [0; 8];
        let len = if (1..8).contains(&self.key_bytes) { self.key_bytes } else { 8 };
        getrandom(&mut bytes[..len], GetRandomFlags::empty()).ok()?;
        Some(u64::from_le_bytes(bytes))
    }
}

/// # Safety
/// Both are open.
unsafe fn attach(region: *mut fid, endpoint: *mut fid) -> Result<usize> {
    // SAFETY: both are open.
    unsafe {
        Error::check("fi_mr_bind", invoke!(region, ops.bind(region, endpoint, 0)))?;
        Error::check("fi_mr_enable", invoke!(region, ops.control(region, FI_ENABLE, null_mut())))
    }
}

impl Region {
    /// Part of the region, for an operation of this process.
    #[inline]
    pub fn local(&self, start: *mut u8, len: usize) -> Local {
        Local { start, len, descriptor: self.descriptor }
    }

    /// How a peer names an address in the region.
    pub fn remote(&self, address: usize) -> Remote {
        Remote { address: address as u64 - self.origin, key: self.key }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(mut region) = self.domain.objects().regions.remove(&self.requested_key) {
            // SAFETY: a region is listed while it is open.
            unsafe { close(&mut region) };
        }
    }
}
