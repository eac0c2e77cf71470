//! A memory monitor on `userfaultfd`.
//!
//! Mappings are registered for write protection and never protected, so no page fault comes here.
//! The kernel still reports each unmapping, move and discard, and holds the thread that made it
//! until the report has been read. So the reader must never itself free memory, and it runs for as
//! long as the process: a child of `fork` may keep the descriptor open after we have closed it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::{mem, ptr};

use linux_raw_sys::general::{
    UFFD_API, UFFD_EVENT_REMAP, UFFD_EVENT_REMOVE, UFFD_FEATURE_EVENT_REMAP,
    UFFD_FEATURE_EVENT_REMOVE, UFFD_FEATURE_EVENT_UNMAP, UFFD_USER_MODE_ONLY,
    UFFDIO_REGISTER_MODE_WP, uffd_msg, uffdio_api, uffdio_range, uffdio_register,
    uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};
use rangemap::RangeSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags, UserfaultfdFlags};

use super::background::in_background;
use crate::runtime::Monitor;

/// With more than these unseen, all memory counts as changed.
const MOST_CHANGES: usize = 256;

const EVERYTHING: Change = Change { pages: 0..usize::MAX, is_unmapped: true };

struct Change {
    pages: Range<usize>,
    /// Otherwise only the pages were discarded, and the mapping is still watched.
    is_unmapped: bool,
}

/// What the reader shares with the monitor.
struct Reports {
    descriptor: OwnedFd,
    /// Held from before a read until its report is stored. It never grows past its capacity.
    changes: Mutex<Vec<Change>>,
}

/// A mapping can have one `userfaultfd`, so a process has one, and one monitor at a time.
static REPORTS: OnceLock<Option<Reports>> = OnceLock::new();
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct SystemMonitor {
    reports: &'static Reports,
    watched: RangeSet<usize>,
    /// Trades places with the reader's list.
    spare: Vec<Change>,
}

impl SystemMonitor {
    /// `None` where the kernel is too old, or forbids the call, as many containers do.
    pub fn new() -> Option<Self> {
        let reports = REPORTS.get_or_init(Reports::start).as_ref()?;
        let spare = Vec::with_capacity(MOST_CHANGES);
        let is_free = !IS_TAKEN.swap(true, Ordering::Acquire);
        is_free.then(|| Self { reports, watched: RangeSet::new(), spare })
    }
}

impl Drop for SystemMonitor {
    fn drop(&mut self) {
        IS_TAKEN.store(false, Ordering::Release);
    }
}

impl Monitor for SystemMonitor {
    /// Watches whole mappings: watching a part would split one, and `mremap` would then refuse it.
    fn watch(&mut self, pages: Range<usize>) -> bool {
        if self.watched.gaps(&pages).next().is_none() {
            return true;
        }
        let is_registered = |whole: &Range<usize>| self.reports.register(whole).is_ok();
        let Some(before) = anonymous_mappings(&pages).filter(is_registered) else { return false };
        // Another thread may have mapped a file there in between.
        let Some(after) = anonymous_mappings(&pages) else { return false };
        self.watched.insert(before.start.max(after.start)..before.end.min(after.end));
        true
    }

    fn is_settled(&mut self) -> bool {
        self.reports.is_changing() == Ok(false)
    }

    fn take_changes(&mut self, changed: &mut dyn FnMut(Range<usize>)) {
        mem::swap(&mut self.spare, &mut self.reports.lock());
        for Change { pages, is_unmapped } in self.spare.drain(..) {
            if is_unmapped {
                self.watched.remove(pages.clone());
            }
            changed(pages);
        }
    }
}

impl Reports {
    /// Starts the reader, after seeing that the kernel behaves as `is_settled` needs.
    fn start() -> Option<Self> {
        if !counts_changes(rustix::system::uname().release().to_str().ok()?) {
            return None;
        }
        let flags = UserfaultfdFlags::CLOEXEC
            | UserfaultfdFlags::NONBLOCK
            | UserfaultfdFlags::from_bits_retain(UFFD_USER_MODE_ONLY);
        // SAFETY: no page is ever protected or filled in through the descriptor.
        let descriptor = unsafe { mm::userfaultfd(flags) }.ok()?;
        let reports = Self { descriptor, changes: Mutex::new(Vec::with_capacity(MOST_CHANGES)) };
        let events =
            UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
        let api = uffdio_api { api: UFFD_API.into(), features: events.into(), ioctls: 0 };
        // SAFETY: that is the request's argument.
        unsafe { reports.ioctl(UFFDIO_API, api) }.ok()?;

        let (len, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let page = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE) };
        let page = page.ok()?.expose_provenance();
        reports.register(&(page..page + len)).ok()?;
        static DISCARDED: Once = Once::new();
        in_background("weft-monitor", move || {
            // SAFETY: the page is ours, and holds nothing.
            let _ = unsafe {
                mm::madvise(ptr::with_exposed_provenance_mut(page), len, Advice::LinuxDontNeed)
            };
            DISCARDED.call_once(|| ());
            if let Some(reports) = REPORTS.wait() {
                while reports.await_report(None).is_ok() && reports.read().is_ok() {}
            }
        })
        .ok()?;
        let has_report = reports.await_report(Some(Timespec { tv_sec: 5, tv_nsec: 0 })) == Ok(true);
        let works = has_report && reports.is_changing() == Ok(true);
        // After a failure, closing the descriptor lets that thread go.
        (works && reports.read().is_ok()).then(|| DISCARDED.wait())?;
        Some(reports)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Change>> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn await_report(&self, limit: Option<Timespec>) -> Result<bool, Errno> {
        let mut fds = [PollFd::new(&self.descriptor, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, limit.as_ref())).map(|ready| ready > 0)
    }

    fn read(&self) -> Result<(), Errno> {
        let (mut changes, mut bytes) = (self.lock(), [0; size_of::<uffd_msg>()]);
        match rustix::io::read(&self.descriptor, &mut bytes) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            outcome => outcome?,
        };
        // SAFETY: a message and each arm of its union are plain integers.
        let (event, remap, remove) = unsafe {
            let message: uffd_msg = mem::transmute(bytes);
            (u32::from(message.event), message.arg.remap, message.arg.remove)
        };
        let (start, end) = match event {
            UFFD_EVENT_REMAP => (remap.from, remap.from + remap.len),
            _ => (remove.start, remove.end),
        };
        if changes.len() == MOST_CHANGES {
            changes.clear();
            changes.push(EVERYTHING);
        }
        if start < end {
            let is_unmapped = event != UFFD_EVENT_REMOVE;
            changes.push(Change { pages: start as usize..end as usize, is_unmapped });
        }
        Ok(())
    }

    /// Whether a change has been made whose report is yet to be read. The kernel answers that before
    /// it looks at the range, which is empty here so that nothing else happens.
    fn is_changing(&self) -> Result<bool, Errno> {
        let nothing = uffdio_writeprotect { range: uffdio_range { start: 0, len: 0 }, mode: 0 };
        // SAFETY: that is the request's argument.
        match unsafe { self.ioctl(UFFDIO_WRITEPROTECT, nothing) } {
            Err(Errno::AGAIN) => Ok(true),
            Ok(()) | Err(Errno::INVAL) => Ok(false),
            Err(errno) => Err(errno),
        }
    }

    fn register(&self, pages: &Range<usize>) -> Result<(), Errno> {
        let range = uffdio_range { start: pages.start as u64, len: pages.len() as u64 };
        let request = uffdio_register { range, mode: UFFDIO_REGISTER_MODE_WP.into(), ioctls: 0 };
        // SAFETY: that is the request's argument.
        unsafe { self.ioctl(UFFDIO_REGISTER, request) }
    }

    /// # Safety
    /// `T` is the type of the request's argument.
    unsafe fn ioctl<T>(&self, request: u32, mut argument: T) -> Result<(), Errno> {
        // SAFETY: the kernel reads and writes only the argument, which has the type that it expects.
        match unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request as _, &raw mut argument) } {
            0 => Ok(()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }
}

/// Before Linux 5.15 one flag stood for all unread reports, and the first to be read cleared it.
fn counts_changes(release: &str) -> bool {
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(15))
}

/// The whole mappings that hold `pages`, if all are private and anonymous. The pages of a file or of
/// shared memory can go with no report, as when the file is truncated.
fn anonymous_mappings(pages: &Range<usize>) -> Option<Range<usize>> {
    let mut whole = pages.start..pages.start;
    for line in BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n') {
        let line = line.ok()?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).ok());
        if end? <= whole.end {
            continue;
        }
        let is_anonymous = fields.next()?.ends_with('p') && fields.nth(2)? == "0";
        if !is_anonymous || start? > whole.end {
            return None;
        }
        whole = whole.start.min(start?)..end?;
        if whole.end >= pages.end {
            return Some(whole);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

    use super::*;

    #[test]
    fn only_a_kernel_that_counts_its_reports_is_trusted() {
        assert!(["5.15.0-91-generic", "6.1", "7.0-rc1"].into_iter().all(counts_changes));
        assert!(!["5.14.0-427.el9", "4.18.0", ""].into_iter().any(counts_changes));
    }

    #[test]
    fn a_buffer_must_lie_in_private_anonymous_memory() {
        let (len, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        let file = memfd_create("pages", MemfdFlags::CLOEXEC).unwrap();
        ftruncate(&file, len as u64).unwrap();
        // SAFETY: the second mapping replaces a page of the first, which is new and ours.
        let start = unsafe {
            let start = mm::mmap_anonymous(ptr::null_mut(), 3 * len, access, MapFlags::PRIVATE);
            let last = start.unwrap().byte_add(2 * len);
            mm::mmap(last, len, access, MapFlags::SHARED | MapFlags::FIXED, &file, 0).unwrap();
            start.unwrap().addr()
        };
        let whole = anonymous_mappings(&(start + len..start + 2 * len)).unwrap();
        assert!(whole.start <= start && whole.end == start + 2 * len);
        assert_eq!(anonymous_mappings(&(start + len..start + 3 * len)), None);
    }
}
