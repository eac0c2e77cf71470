//! Cross-memory attach: the kernel copies straight between two address spaces, where it allows that.

use std::ffi::c_void;
use std::time::{Duration, Instant};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::copy::{ALIASING, copy_bytes, would_crawl};
use crate::memory::Memory;

/// The bytes that go through a stage at a time. They stay in the second cache.
const STAGE: usize = 64 << 10;

/// A dead peer's pid goes to another process only after the kernel has used all the others, which
/// takes far longer than this. So a look at the probe holds for this long.
const PID_TIME: Duration = Duration::from_millis(1);

/// How another process can reach ours, and check that it has.
///
/// In another pid namespace our pid names some other process, or none. So the peer first reads a
/// random word that only we hold.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Probe {
    pid: u64,
    address: u64,
    value: u64,
}

impl Probe {
    /// `word` must stay where it is, unchanged, for as long as peers may look.
    pub fn new(word: &u64) -> Self {
        let address = std::ptr::from_ref(word).expose_provenance() as u64;
        Self { pid: std::process::id().into(), address, value: *word }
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
    probe: Probe,
    /// Unknown until first use, so that a job of small messages never makes these calls.
    reachable: Option<bool>,
    probed_at: Option<Instant>,
}

impl AddressSpace {
    pub fn new(probe: Probe) -> Self {
        Self { probe, reachable: None, probed_at: None }
    }

    pub fn is_reachable(&mut self) -> bool {
        self.reachable.unwrap_or_else(|| self.is_still_there())
    }

    /// Whether the pid still names the peer.
    fn is_still_there(&mut self) -> bool {
        let now = Instant::now();
        if self.reachable != Some(false) && self.probed_at.is_none_or(|at| now - at >= PID_TIME) {
            let mut word = !self.probe.value;
            let into = Memory::from_mut_slice(word.as_mut_bytes());
            // SAFETY: `word` is writable, and outlives the call.
            let is_read = unsafe { self.read_from_pid(self.probe.address, into) };
            (self.reachable, self.probed_at) =
                (Some(is_read && word == self.probe.value), Some(now));
        }
        self.reachable == Some(true)
    }

    /// `None` if nothing has tried.
    pub fn known_reachable(&self) -> Option<bool> {
        self.reachable
    }

    /// # Safety
    /// `into` is valid for writes.
    pub unsafe fn read(&mut self, from: u64, into: Memory) -> bool {
        // The look comes afterwards, since this process may be stopped at any point.
        // SAFETY: both calls demand the same of `into`.
        let is_read = unsafe { self.read_from_pid(from, into) };
        is_read && self.is_still_there()
    }

    /// # Safety
    /// `into` is valid for writes.
    unsafe fn read_from_pid(&mut self, from: u64, into: Memory) -> bool {
        let (into, len) = (into.start().expect_host(), into.len());
        if !would_crawl(from as usize, into.addr(), len) {
            // SAFETY: this call writes only the `len` bytes at `into`, which are writable.
            return unsafe { self.transfer(libc::process_vm_readv, into, from, len) };
        }
        // SAFETY: the stage and the caller's memory both hold the part, and are apart. The kernel
        // has filled the stage before it is copied.
        in_stages(from, len, |stage, done, len| unsafe {
            let is_read = self.transfer(libc::process_vm_readv, stage, from + done as u64, len);
            is_read.then(|| copy_bytes(stage, into.add(done), len)).is_some()
        })
    }

    /// # Safety
    /// `from` is valid for reads.
    pub unsafe fn write(&mut self, from: Memory, into: u64) -> bool {
        if !self.is_still_there() {
            return false;
        }
        let (from, len) = (from.start().expect_host(), from.len());
        if !would_crawl(from.addr(), into as usize, len) {
            // SAFETY: of local memory, this call only reads the `len` bytes at `from`.
            return unsafe { self.transfer(libc::process_vm_writev, from, into, len) };
        }
        // SAFETY: the stage and the caller's memory both hold the part, and are apart.
        in_stages(into, len, |stage, done, len| unsafe {
            copy_bytes(from.add(done), stage, len);
            self.transfer(libc::process_vm_writev, stage, into + done as u64, len)
        })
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
            let moved = unsafe { call(self.probe.pid as libc::pid_t, &local, 1, &remote, 1, 0) };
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

/// Calls `copy` with a stage, and the offset and length of each part of `len` bytes, until it
/// fails. The stage lies as far into a page as `remote`, so that the kernel does not crawl.
fn in_stages(remote: u64, len: usize, mut copy: impl FnMut(*mut u8, usize, usize) -> bool) -> bool {
    let mut room = Box::<[u8]>::new_uninit_slice(len.min(STAGE) + ALIASING);
    let start = (remote as usize).wrapping_sub(room.as_ptr().addr()) % ALIASING;
    let stage = room[start..].as_mut_ptr().cast();
    (0..len).step_by(STAGE).all(|done| copy(stage, done, STAGE.min(len - done)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pid_that_has_gone_to_another_process_is_neither_read_nor_written() {
        for is_read in [true, false] {
            let mut words = [7, 1, 2];
            let mut space = AddressSpace::new(Probe::new(&words[0]));
            assert!(space.is_reachable());
            words[0] = 8;
            std::thread::sleep(PID_TIME);
            let start = words.as_mut_ptr();
            let local = Memory::host(start.wrapping_add(1).cast(), 8);
            let remote = start.wrapping_add(2).expose_provenance() as u64;
            // SAFETY: both ranges lie within `words`.
            let is_moved = unsafe {
                if is_read { space.read(remote, local) } else { space.write(local, remote) }
            };
            assert!(!is_moved && !space.is_reachable() && words[2] == 2);
        }
    }

    #[test]
    fn reads_and_writes_are_whole_at_the_distances_that_crawl() {
        const APART: usize = 3 * STAGE;
        let word = 7;
        let mut own = AddressSpace::new(Probe::new(&word));
        for (distance, len) in [(0, 5000), (1, 5000), (16, 2 * STAGE), (31, 2 * STAGE + 9)] {
            for is_read in [true, false] {
                let mut memory: Vec<u8> = (1..=251).cycle().take(2 * APART).collect();
                let mut expected = memory.clone();
                expected.copy_within(..len, APART + distance);
                let from = memory.as_mut_ptr();
                let to = from.wrapping_add(APART + distance);
                let remote = |address: *mut u8| address.expose_provenance() as u64;
                // SAFETY: both ranges lie within `memory`.
                let is_copied = unsafe {
                    if is_read {
                        own.read(remote(from), Memory::host(to, len))
                    } else {
                        own.write(Memory::host(from, len), remote(to))
                    }
                };
                assert!(
                    is_copied && memory == expected,
                    "{len} bytes at {distance}, read: {is_read}"
                );
            }
        }
    }
}
