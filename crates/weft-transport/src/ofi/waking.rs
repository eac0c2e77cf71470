//! Timers that get the provider polled while the rank sleeps or computes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_settime};

/// How long a message waits for the rank before the service thread posts it. Each reminder stalls the
/// rank, so it comes late where it is unlikely to be needed.
pub const SOON: Duration = Duration::from_millis(1);
pub const LATE: Duration = Duration::from_millis(20);

/// What may need a poll without making the provider's descriptor readable.
#[derive(Clone, Copy)]
pub enum Need {
    /// Only a wake-up that the provider has missed.
    Rare,
    /// Any message, or a post that the provider has refused.
    Usual,
    /// A peer's read or write as well, which does not count as activity.
    Constant,
}

pub struct Waking {
    reminder: OwnedFd,
    /// What it was last set to, until it has been due.
    delay: Option<Duration>,
    nap: OwnedFd,
    /// `None` if something has happened since the last sleep.
    pub idle_since: Option<Instant>,
}

fn set(timer: &OwnedFd, delay: Duration) {
    let it_value = delay.try_into().unwrap_or_default();
    let time = Itimerspec { it_interval: Default::default(), it_value };
    let _ = timerfd_settime(timer, TimerfdTimerFlags::empty(), &time);
}

impl Waking {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = || rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags);
        let (reminder, nap) = (timer()?, timer()?);
        Ok(Self { reminder, delay: None, nap, idle_since: None })
    }

    pub fn reminder_fd(&self) -> BorrowedFd<'_> {
        self.reminder.as_fd()
    }

    pub fn nap_fd(&self) -> BorrowedFd<'_> {
        self.nap.as_fd()
    }

    #[inline]
    pub fn remind(&mut self, delay: Duration) {
        if self.delay.is_none_or(|earlier| delay < earlier) {
            self.delay = Some(delay);
            set(&self.reminder, delay);
        }
    }

    /// Clears a reminder that is due. The next comes later if the provider still has no room.
    pub fn service(&mut self, has_unposted: bool) {
        let is_due = |_: &mut Duration| rustix::io::read(&self.reminder, &mut [0; 8]).is_ok();
        if let Some(delay) = self.delay.take_if(is_due).filter(|_| has_unposted) {
            self.remind(LATE.min(delay * 2));
        }
    }

    /// Limits the coming sleep to a share of the time that the rank has been idle already.
    pub fn start_nap(&mut self, need: Need) {
        let now = Instant::now();
        let idle = now - *self.idle_since.get_or_insert(now);
        let (share, least, most) = match need {
            Need::Rare => (1, 2_000, 1_000_000),
            Need::Usual => (8, 50, 50_000),
            Need::Constant => (8, 50, 1_000),
        };
        set(
            &self.nap,
            (idle / share).clamp(Duration::from_micros(least), Duration::from_micros(most)),
        );
    }

    pub fn end_naps(&mut self) {
        set(&self.nap, Duration::ZERO);
    }
}
