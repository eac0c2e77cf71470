//! Anonymous memory that processes of one host share by passing its descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};

/// A mapping of shared memory. It has no name in any file system, so nothing outlives its users.
#[derive(Debug)]
pub struct SharedMemory {
    address: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread, and this type never touches its bytes.
unsafe impl Send for SharedMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Makes `len` zeroed bytes, and the descriptor through which others map them.
    pub fn create(len: usize) -> io::Result<(Self, OwnedFd)> {
        if weft_limits::file_size_limit().is_some_and(|limit| len.max(1) as u64 > limit) {
            // The kernel would give the same error, but with SIGXFSZ.
            return Err(Errno::FBIG.into());
        }
        let descriptor = match rustix::fs::memfd_create("weft", MemfdFlags::CLOEXEC) {
            // Kernels before 3.17, and some sandboxes.
            Err(Errno::NOSYS | Errno::PERM) => {
                let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
                rustix::fs::open("/dev/shm", flags, Mode::RUSR | Mode::WUSR)?
            }
            made => made?,
        };
        rustix::fs::ftruncate(&descriptor, len.max(1) as u64)?;
        Ok((Self::open(descriptor.as_fd())?, descriptor))
    }

    /// Maps the whole of what another process made with [`Self::create`].
    pub fn open(descriptor: BorrowedFd) -> io::Result<Self> {
        let len = rustix::fs::fstat(descriptor)?.st_size as usize;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing that is mapped already is replaced.
        let address = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), len, protection, MapFlags::SHARED, descriptor, 0)
        }?;
        Ok(Self { address: NonNull::new(address.cast()).ok_or(Errno::NOMEM)?, len })
    }

    pub(super) fn open_exactly(descriptor: BorrowedFd, len: usize) -> io::Result<Self> {
        match Self::open(descriptor)? {
            mapping if mapping.len == len => Ok(mapping),
            other => Err(io::Error::other(format!("it has {} bytes, not {len}", other.len))),
        }
    }

    /// The first byte, on a page boundary.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.address.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.len
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and its users have let go of `self`.
        let _ = unsafe { rustix::mm::munmap(self.address().cast(), self.len) };
    }
}
