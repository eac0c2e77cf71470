//! The clock behind `MPI_Wtime`.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

fn as_seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Seconds since the host booted, so that its ranks agree. It never steps.
#[inline]
pub fn seconds() -> f64 {
    as_seconds(clock_gettime(ClockId::Monotonic))
}

/// The clock's resolution, or that of an `f64` after a long uptime.
pub fn seconds_per_tick() -> f64 {
    let now = seconds();
    as_seconds(clock_getres(ClockId::Monotonic)).max(now.next_up() - now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_counts_seconds() {
        let before = seconds();
        std::thread::sleep(std::time::Duration::from_millis(20));
        assert!(seconds() - before >= 0.019);
        assert!((1e-12..=0.01).contains(&seconds_per_tick()));
    }
}
