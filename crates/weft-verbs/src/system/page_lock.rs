//! Keeps a program from discarding pages that stay registered.
//!
//! After `MADV_DONTNEED` the program sees new pages while the device still uses the old ones. The
//! kernel refuses that advice for locked pages. Its locks do not nest, so they are counted here.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::without_provenance_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rangemap::RangeMap;
use rustix::io::Errno;
use rustix::mm::{MsyncFlags, mlock, msync, munlock};

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Holders {
    count: usize,
    /// The program had locked some of these pages itself, so they stay locked.
    was_locked: bool,
}

fn locked() -> MutexGuard<'static, RangeMap<usize, Holders>> {
    static LOCKED: Mutex<RangeMap<usize, Holders>> = Mutex::new(RangeMap::new());
    LOCKED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct PageLock(Range<usize>);

impl PageLock {
    /// `len` is not 0.
    pub fn new(start: *mut u8, len: usize) -> Result<Self> {
        let page = rustix::param::page_size();
        let pages = start.addr() / page * page..(start.addr() + len).next_multiple_of(page);
        let mut all = locked();
        for gap in all.gaps(&pages).collect::<Vec<_>>() {
            // SAFETY: with these flags Linux only reports whether any of the pages is locked.
            let probe = unsafe { msync(address(&gap), gap.len(), MsyncFlags::INVALIDATE) };
            all.insert(gap, Holders { count: 0, was_locked: probe == Err(Errno::BUSY) });
        }
        for (part, holders) in parts(&all, &pages) {
            all.insert(part, Holders { count: holders.count + 1, ..holders });
        }
        // SAFETY: locking changes no byte, and the kernel checks the range.
        let outcome = unsafe { mlock(address(&pages), pages.len()) };
        drop(all);
        let lock = Self(pages);
        outcome.map(|()| lock).map_err(|errno| Error { verb: "mlock", errno: errno.raw_os_error() })
    }
}

impl Drop for PageLock {
    fn drop(&mut self) {
        let mut all = locked();
        for (part, holders) in parts(&all, &self.0) {
            if holders.count > 1 {
                all.insert(part, Holders { count: holders.count - 1, ..holders });
                continue;
            }
            if !holders.was_locked {
                // SAFETY: unlocking changes no byte, and the kernel checks the range.
                let _ = unsafe { munlock(address(&part), part.len()) };
            }
            all.remove(part);
        }
    }
}

fn address(pages: &Range<usize>) -> *mut c_void {
    without_provenance_mut(pages.start)
}

/// The entries within `pages`, cut to fit.
fn parts(all: &RangeMap<usize, Holders>, pages: &Range<usize>) -> Vec<(Range<usize>, Holders)> {
    let cut = |range: &Range<usize>| range.start.max(pages.start)..range.end.min(pages.end);
    all.overlapping(pages).map(|(range, &holders)| (cut(range), holders)).collect()
}

#[cfg(test)]
mod tests {
    use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};

    use super::*;

    #[test]
    fn pages_cannot_be_discarded_while_anyone_holds_them() {
        let (page, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { mmap_anonymous(std::ptr::null_mut(), 4 * page, access, MapFlags::PRIVATE) };
        let start = start.unwrap();
        let at = |number: usize| start.wrapping_byte_add(number * page);
        // SAFETY: nothing is kept in the pages.
        let is_held = |number| unsafe { madvise(at(number), page, Advice::LinuxDontNeed) }.is_err();
        let held = || [0, 1, 2, 3].map(is_held);

        // SAFETY: locking changes no byte.
        unsafe { mlock(at(3), page) }.unwrap();
        let first = PageLock::new(at(0).cast(), page + 1).unwrap();
        let second = PageLock::new(at(1).wrapping_byte_add(9).cast(), page).unwrap();
        let third = PageLock::new(at(3).cast(), 1).unwrap();
        assert_eq!(held(), [true; 4]);
        drop(first);
        assert_eq!(held(), [false, true, true, true]);
        drop((second, third));
        assert_eq!(held(), [false, false, false, true]);
    }
}
