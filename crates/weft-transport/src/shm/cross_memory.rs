//! Copies straight between two address spaces, where the kernel allows it.

use std::ffi::c_void;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// How another process can reach ours, and check that it has.
///
/// In another pid namespace our pid names some other process, or none. So the peer first reads a
/// random word that only we hold.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Beacon {
    pid: u64,
    address: u64,
    value: u64,
}

impl Beacon {
    /// `word` must stay where it is, unchanged, for as long as peers may look.
    pub fn new(word: &u64) -> Self {
        let address = std::ptr::from_ref(word).expose_provenance() as u64;
        Self { pid: std::process::id().into(), address, value: *word }
    }
}

/// Under Yama only ancestors may attach. This admits our launcher's descendants too, which the
/// other ranks of the host are. Without Yama the call fails, and is not needed.
pub fn admit_siblings() {
    if let Some(parent) = rustix::process::getppid() {
        let _ = rustix::process::set_ptracer(rustix::process::PTracer::ProcessID(parent));
    }
}

type Transfer = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

/// Another process's memory.
pub struct AddressSpace {
    beacon: Beacon,
    /// Unknown until first use, so that a job of small messages never makes these calls.
    reachable: Option<bool>,
}

impl AddressSpace {
    pub fn new(beacon: Beacon) -> Self {
        Self { beacon, reachable: None }
    }

    pub fn is_reachable(&mut self) -> bool {
        if self.reachable.is_none() {
            let mut word = !self.beacon.value;
            // SAFETY: `word` is eight writable bytes.
            let read = unsafe { self.read(self.beacon.address, (&raw mut word).cast(), 8) };
            self.reachable = Some(read && word == self.beacon.value);
        }
        self.reachable == Some(true)
    }

    /// `None` if nothing has tried.
    pub fn known_reachable(&self) -> Option<bool> {
        self.reachable
    }

    /// # Safety
    /// `into` is valid for `len` bytes of writes.
    pub unsafe fn read(&mut self, from: u64, into: *mut u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(libc::process_vm_readv, into, from, len) }
    }

    /// # Safety
    /// `from` is valid for `len` bytes of reads.
    pub unsafe fn write(&mut self, from: *const u8, into: u64, len: usize) -> bool {
        // SAFETY: the caller's promise; this call only reads local memory.
        unsafe { self.transfer(libc::process_vm_writev, from.cast_mut(), into, len) }
    }

    /// # Safety
    /// `local` is valid for `len` bytes of what `call` does to it.
    unsafe fn transfer(&mut self, call: Transfer, local: *mut u8, remote: u64, len: usize) -> bool {
        let mut done = 0;
        while done < len {
            let rest = |start: *mut c_void| libc::iovec {
                iov_base: start.wrapping_byte_add(done),
                iov_len: len - done,
            };
            let (local, remote) = (rest(local.cast()), rest(remote as *mut c_void));
            // SAFETY: the caller vouches for the local range, and the kernel checks the remote one.
            let moved = unsafe { call(self.beacon.pid as libc::pid_t, &local, 1, &remote, 1, 0) };
            if moved <= 0 {
                // A bad address is about one buffer, such as device memory; the rest is for good.
                if std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
                    self.reachable = Some(false);
                }
                return false;
            }
            done += moved as usize;
        }
        true
    }
}
