//! The protection domain of an open device, in which memory is registered.

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::objects::{Owned, RawDomain};
use super::page_lock::PageLock;
use crate::error::{Error, Result};
use crate::seam::{Access, Domain, Keys, Registration};
use crate::sys::ibv::*;

pub struct SystemDomain {
    ibv: &'static Ibv,
    owned: RawDomain,
    /// Before rdma-core 28 and Linux 5.6 the flag is an error, and not ignored.
    refuses_relaxed_ordering: AtomicBool,
}

impl SystemDomain {
    pub fn new(ibv: &'static Ibv, owned: RawDomain) -> Self {
        Self { ibv, owned, refuses_relaxed_ordering: AtomicBool::new(false) }
    }

    /// # Safety
    /// `call` takes the flags, and returns null or a new region of this domain.
    unsafe fn make_region(
        &self,
        verb: &'static str,
        (access, lock): (Access, Option<PageLock>),
        call: impl Fn(i32) -> *mut ibv_mr,
    ) -> Result<Registration> {
        let flag = |wanted: bool, flag: i32| if wanted { flag } else { 0 };
        let flags = flag(access.local_write || access.remote_write, IBV_ACCESS_LOCAL_WRITE)
            | flag(access.remote_read, IBV_ACCESS_REMOTE_READ)
            | flag(access.remote_write, IBV_ACCESS_REMOTE_WRITE);
        // SAFETY: the region holds a reference to the domain, and `ibv_dereg_mr` is its destructor.
        let attempt = |flags| unsafe {
            let raw = call(flags);
            let owned = Owned::new(verb, raw, self.ibv.ibv_dereg_mr, self.owned.clone())?;
            Ok((owned, Keys { local: (*raw).lkey, remote: (*raw).rkey }))
        };
        let is_relaxed = access.relaxed_ordering && !self.refuses_relaxed_ordering.load(Relaxed);
        let (owned, keys) = match attempt(flags | flag(is_relaxed, IBV_ACCESS_RELAXED_ORDERING)) {
            Err(Error { errno: libc::EINVAL | libc::EOPNOTSUPP, .. }) if is_relaxed => {
                attempt(flags).inspect(|_| self.refuses_relaxed_ordering.store(true, Relaxed))
            }
            outcome => outcome,
        }?;
        Ok(Registration::new(keys, (owned, lock)))
    }
}

impl Domain for SystemDomain {
    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        let lock = access.locks_pages.then(|| PageLock::new(start, len)).transpose()?;
        // SAFETY: the kernel checks the range, and no byte of it is accessed until a request uses
        // the keys.
        unsafe {
            let call = |flags| (self.ibv.ibv_reg_mr)(self.owned.raw, start.cast(), len, flags);
            self.make_region("ibv_reg_mr", (access, lock), call)
        }
    }

    fn register_dma_buf(
        &self,
        (file, offset): (BorrowedFd, u64),
        Range { start, end }: Range<u64>,
        access: Access,
    ) -> Result<Registration> {
        const VERB: &str = "ibv_reg_dmabuf_mr";
        let register = self.ibv.ibv_reg_dmabuf_mr.ok_or(Error::unsupported(VERB))?;
        let (domain, len) = (self.owned.raw, (end - start) as usize);
        // SAFETY: the domain is alive, and the kernel checks the descriptor and the range.
        unsafe {
            let call = |flags| register(domain, offset, len, start, file.as_raw_fd(), flags);
            self.make_region(VERB, (access, None), call)
        }
    }
}
