//! What registration needs of the process around it: deferred work, a clock and a memory monitor.

use std::ops::Range;
use std::time::Duration;

/// A call that is too slow to make under the caller's lock.
pub type Job = Box<dyn FnOnce() + Send>;

/// After a job, the thread that [`Runtime::join`] uses polls for this long before it sleeps.
pub const HELPER_SPIN: Duration = Duration::from_micros(100);

/// The process, as a simulator can replace it.
pub trait Runtime: Send + Sync {
    /// Queues a job. Jobs start in order once the transport's lock is released, and the transport is
    /// polled after each.
    fn defer(&self, job: Job);

    /// Whether the process has a second core to itself, so that [`Self::join`] saves time.
    fn has_spare_core(&self) -> bool;

    /// Runs two jobs at the same time if it can, and returns once both have ended.
    fn join(&self, first: Job, second: Job);

    /// The time since some fixed moment.
    fn clock(&self) -> Duration;

    /// Copies between slices of one length. A simulator charges for it.
    fn copy(&self, from: &[u8], to: &mut [u8]);

    fn page_bytes(&self) -> usize;

    /// `None` if the kernel cannot report changes to this process's pages.
    fn start_monitor(&self) -> Option<Box<dyn Monitor>>;
}

/// Reports when addresses get other pages, after which a registration of them is stale.
pub trait Monitor: Send {
    /// False if a change to these pages could go unreported.
    fn watch(&mut self, pages: Range<usize>) -> bool;

    /// False while another thread has made a change that is not reported yet. After true, the next
    /// `take_changes` gives every change that was made before this call.
    fn is_settled(&mut self) -> bool;

    /// Passes on the changes that have been reported since the last call.
    fn take_changes(&mut self, changed: &mut dyn FnMut(Range<usize>));
}
