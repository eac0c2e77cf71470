//! Timers that get the provider polled while the rank sleeps or computes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_settime};

/// How long a message waits for the rank before the service thread posts it, at first and at most.
const REMINDERS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));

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
    is_reminding: bool,
    delay: Duration,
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
        Ok(Self { reminder, is_reminding: false, delay: REMINDERS.0, nap, idle_since: None })
    }

    pub fn reminder_fd(&self) -> BorrowedFd<'_> {
        self.reminder.as_fd()
    }

    pub fn nap_fd(&self) -> BorrowedFd<'_> {
        self.nap.as_fd()
    }

    #[inline]
    pub fn remind(&mut self) {
        if !std::mem::replace(&mut self.is_reminding, true) {
            set(&self.reminder, self.delay);
        }
    }

    /// Clears a reminder that is due. The next comes later if the provider still has no room.
    pub fn service(&mut self, has_unposted: bool) {
        if !self.is_reminding || rustix::io::read(&self.reminder, &mut [0; 8]).is_err() {
            return;
        }
        self.is_reminding = false;
        self.delay = if has_unposted { REMINDERS.1.min(self.delay * 2) } else { REMINDERS.0 };
        if has_unposted {
            self.remind();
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
