//! The program's threads that sleep inside MPI, and the transports' promise to wake them.

use std::sync::Arc;
use std::time::Duration;

use weft_pmi::watch::Quiescence;

use super::wakeup::Wakeup;

struct Sleeper {
    wakeup: Arc<Wakeup>,
    /// The engine's event count when it went to sleep.
    events: u64,
    call: &'static str,
}

pub struct Sleepers {
    asleep: Vec<Sleeper>,
    spare: Vec<Arc<Wakeup>>,
    /// Sleeps that were the first of their thread since an event.
    first_sleeps: u64,
    sleeps: u64,
}

impl Sleepers {
    /// Opens one descriptor now, so that a program that runs out of them can still sleep.
    pub fn new() -> std::io::Result<Self> {
        let spare = vec![Arc::new(Wakeup::new()?)];
        Ok(Self { asleep: Vec::new(), spare, first_sleeps: 0, sleeps: 0 })
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.asleep.is_empty()
    }

    pub fn len(&self) -> usize {
        self.asleep.len()
    }

    /// What the calling thread is to sleep on. `None` if the process has no descriptor left.
    pub fn add(&mut self, events: u64, call: &'static str, is_first: bool) -> Option<Arc<Wakeup>> {
        let wakeup = self.spare.pop().or_else(|| Wakeup::new().ok().map(Arc::new))?;
        self.asleep.push(Sleeper { wakeup: wakeup.clone(), events, call });
        self.first_sleeps += u64::from(is_first);
        self.sleeps += 1;
        Some(wakeup)
    }

    pub fn remove(&mut self, wakeup: Arc<Wakeup>) {
        self.asleep.retain(|sleeper| !Arc::ptr_eq(&sleeper.wakeup, &wakeup));
        self.spare.push(wakeup);
    }

    /// Wakes those that have not seen the event count `events`.
    #[cold]
    pub fn wake(&mut self, events: u64) {
        let stale = self.asleep.extract_if(.., |sleeper| sleeper.events != events);
        stale.for_each(|sleeper| sleeper.wakeup.signal());
    }

    pub fn have_all_seen(&self, events: u64) -> bool {
        self.asleep.iter().all(|sleeper| sleeper.events == events)
    }

    /// The MPI call that each is in.
    pub fn calls(&self) -> impl Iterator<Item = &'static str> {
        self.asleep.iter().map(|it| if it.call.is_empty() { "(a call)" } else { it.call })
    }

    pub fn quiescence(&self, events: u64) -> Quiescence {
        Quiescence { epoch: events.wrapping_add(self.first_sleeps), wakeups: self.sleeps }
    }

    pub fn close(&mut self) {
        self.spare.clear();
    }
}

/// The event count at which the transports were armed, if they still are.
///
/// A sender in shared memory checks for a sleeper with no fence, so it can miss one that is arming
/// at that moment. One that stays armed cannot be missed. So the first sleep after arming is short,
/// and a time-out does not disarm.
#[derive(Default)]
pub struct Arming(Option<u64>);

impl Arming {
    /// Far longer than a store waits in a store buffer.
    const SETTLING_TIME: Duration = Duration::from_millis(1);

    /// Notes that the transports are armed, and returns how much of `timeout` is safe to sleep.
    pub fn arm(&mut self, events: u64, timeout: Duration) -> Duration {
        // An event may have used a doorbell up, or added a peer.
        let was_armed = self.0.replace(events) == Some(events);
        if was_armed { timeout } else { timeout.min(Self::SETTLING_TIME) }
    }

    pub fn disarm(&mut self) {
        self.0 = None;
    }
}
