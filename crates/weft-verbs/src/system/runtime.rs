//! The runtime of a real process.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::helper;
use super::monitor::SystemMonitor;
use crate::deferred;
use crate::runtime::{Job, Monitor, Runtime};

pub struct SystemRuntime;

impl Runtime for SystemRuntime {
    fn defer(&self, job: Job) {
        deferred::push(job);
    }

    /// Launchers bind each rank to its share of the host's cores.
    fn has_spare_core(&self) -> bool {
        rustix::thread::sched_getaffinity(None).is_ok_and(|cores| cores.count() > 1)
    }

    fn join(&self, first: Job, second: Job) {
        helper::join(first, second);
    }

    fn clock(&self) -> Duration {
        clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
    }

    fn copy(&self, from: &[u8], to: &mut [u8]) {
        to.copy_from_slice(from);
    }

    fn page_bytes(&self) -> usize {
        rustix::param::page_size()
    }

    fn start_monitor(&self) -> Option<Box<dyn Monitor>> {
        Some(Box::new(SystemMonitor::new()?))
    }
}
