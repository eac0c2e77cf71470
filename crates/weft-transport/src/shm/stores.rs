//! Chooses how long frames are written: into the writer's cache, or with non-temporal stores.
//!
//! Between cores that share a cache the first is twice as fast. Between chiplets or sockets the
//! second is, because each cached store must first win its line back from the reader. A guest is not
//! told which it has, and threads move, so both ways are timed now and then.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use crate::copy::copy_past_cache;
use crate::frame::Frame;

/// In a shorter frame, the fence after stores to memory costs more than they save.
const SHORTEST: usize = 3 << 10;

/// Frames from one trial to the next. One of them is written the slower way.
const TRIAL_PERIOD: u32 = 128;

/// How much faster stores to memory must be, since they also send the reader to memory.
const MARGIN: f32 = 1.1;

/// One trial that an interrupt has spoilt must not change the choice.
const GREATEST_LEAD: i8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target {
    Cache,
    Memory,
}

#[derive(Default)]
pub struct Stores {
    frames: u32,
    /// Seconds for a byte in the first half of the current trial.
    cached_pace: f32,
    /// Positive while stores to memory win.
    lead: i8,
}

impl Stores {
    #[inline]
    pub fn write(&mut self, frame: &impl Frame, slot: &mut [u8]) {
        // Only x86-64 has a separate kind of store.
        let parts = frame.parts().filter(|_| cfg!(target_arch = "x86_64"));
        let Some([header, payload]) = parts.filter(|_| slot.len() >= SHORTEST) else {
            return frame.write(slot);
        };
        let len = slot.len();
        self.frames = (self.frames + 1) % TRIAL_PERIOD;
        let trial = match TRIAL_PERIOD - self.frames {
            2 => Some(Target::Cache),
            1 => Some(Target::Memory),
            _ => None,
        };
        let start = trial.map(|_| settled_time());
        match trial.unwrap_or(self.favourite()) {
            Target::Cache => frame.write(slot),
            Target::Memory => {
                assert_eq!(header.len() + payload.len(), len);
                // SAFETY: the slot has the length of both parts, and is borrowed mutably.
                unsafe { copy_past_cache(&[header, payload], slot.as_mut_ptr()) }
            }
        }
        if let Some((target, start)) = trial.zip(start) {
            self.note(target, (settled_time() - start).as_secs_f32() / len as f32);
        }
    }

    fn favourite(&self) -> Target {
        if self.lead > 0 { Target::Memory } else { Target::Cache }
    }

    fn note(&mut self, target: Target, pace: f32) {
        match target {
            Target::Cache => self.cached_pace = pace,
            Target::Memory => {
                let vote = if self.cached_pace > MARGIN * pace { 1 } else { -1 };
                self.lead = (self.lead + vote).clamp(1 - GREATEST_LEAD, GREATEST_LEAD);
            }
        }
    }
}

/// The time once every earlier store has left this core.
fn settled_time() -> Instant {
    fence(SeqCst);
    Instant::now()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_trials_change_the_choice_and_one_does_not() {
        let mut stores = Stores::default();
        let mut after_trial = |cached, past_cache| {
            stores.note(Target::Cache, cached);
            stores.note(Target::Memory, past_cache);
            stores.favourite()
        };
        let trials =
            [(1.0, 2.0), (1.1, 1.0), (3.0, 1.0), (3.0, 1.0), (3.0, 1.0), (1.0, 2.0), (1.0, 2.0)];
        let chosen = trials.map(|(cached, past_cache)| after_trial(cached, past_cache));
        let (cache, memory) = (Target::Cache, Target::Memory);
        assert_eq!(chosen, [cache, cache, cache, memory, memory, memory, cache]);
    }
}
