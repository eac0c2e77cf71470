//! Timer ticks that fall on the same instants in every rank whose wall clock agrees.
//!
//! A tick stalls its rank for some microseconds. If each of 8,192 ranks kept its own phase, nearly
//! every collective would wait for one of them. In step, they delay one collective for each tick.

use std::time::{Duration, Instant, SystemTime};

/// A timer that fires this early, by the wall clock, still belongs to its tick.
const TOLERANCE: Duration = Duration::from_micros(100);

/// When the tick that `now` is in began.
pub fn start(now: Instant, interval: Duration) -> Instant {
    start_at(now, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), interval)
}

fn start_at(now: Instant, wall_clock: Duration, interval: Duration) -> Instant {
    let phase = (wall_clock + TOLERANCE).as_nanos() % interval.as_nanos();
    now + TOLERANCE - Duration::from_nanos(phase as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_look_at_different_times_find_the_same_tick() {
        let (interval, tick) = (Duration::from_millis(50), Instant::now());
        let wall_clock = interval * 35_000_000;
        for late in [0, 1, 60, 49_000].map(Duration::from_micros) {
            assert_eq!(start_at(tick + late, wall_clock + late, interval), tick);
        }
        let early = Duration::from_micros(1);
        assert_eq!(start_at(tick - early, wall_clock - early, interval), tick);
    }
}
