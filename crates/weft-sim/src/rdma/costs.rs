//! What an adapter's calls and wires cost, and the clocks that those costs advance.
//!
//! No figure was measured on an adapter. docs/internals/simulator.md says where each comes from.
//! They are the yardstick for changes to the data path, so they do not change along with it.

use std::time::Duration;

use foldhash::HashMap;

/// A time that grows with a length.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub microseconds: f64,
    pub nanoseconds_per_byte: f64,
}

impl Linear {
    const fn new(microseconds: f64, nanoseconds_per_byte: f64) -> Self {
        Self { microseconds, nanoseconds_per_byte }
    }

    pub fn of(self, bytes: u64) -> Duration {
        let nanoseconds = self.microseconds * 1e3 + self.nanoseconds_per_byte * bytes as f64;
        Duration::from_nanos(nanoseconds.round() as u64)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// Of a port, each way. A host's ranks share it.
    pub gigabits: u32,
    /// The most that reaches memory which was registered without relaxed ordering.
    pub strict_gigabits: u32,
    /// On the wire, beside each packet's payload.
    pub header_bytes: u32,
    /// From a post to the peer's completion, for no bytes.
    pub latency: Duration,
    /// With Weft's own instructions for a frame, as is `completion`.
    pub post: Duration,
    pub completion: Duration,
    /// For each completion queue.
    pub poll: Duration,
    pub register: Linear,
    pub deregister: Linear,
    /// The firmware's time to make and connect one. A host's ranks wait in turn.
    pub queue_pair: Duration,
}

/// One core's copy into or out of a registered buffer: 12.5 GB/s.
pub const COPY: Linear = Linear::new(0.0, 0.08);

/// Asking the memory monitor whether an unmapping is under way.
pub const MONITOR_CHECK: Duration = Duration::from_nanos(200);

/// Having the monitor watch a mapping that it does not know.
pub const MONITOR_WATCH: Duration = Duration::from_micros(100);

/// Passing a job to a thread on a spare core, or learning of its end, while that thread polls.
pub const HAND_OFF: Duration = Duration::from_micros(1);

/// Waking that thread once it has gone to sleep.
pub const WAKE_UP: Duration = Duration::from_micros(10);

pub const CONNECTX_6: Costs = Costs {
    gigabits: 200,
    strict_gigabits: 150,
    header_bytes: 26,
    latency: Duration::from_nanos(800),
    post: Duration::from_nanos(150),
    completion: Duration::from_nanos(150),
    poll: Duration::from_nanos(20),
    register: Linear::new(16.0, 0.06),
    deregister: Linear::new(8.0, 0.02),
    queue_pair: Duration::from_millis(1),
};

/// Its firmware registers memory.
pub const QEDR: Costs = Costs {
    gigabits: 25,
    strict_gigabits: 25,
    header_bytes: 82,
    latency: Duration::from_micros(5),
    register: Linear::new(60.0, 0.1),
    deregister: Linear::new(40.0, 0.02),
    ..CONNECTX_6
};

/// Posts, polls and registrations go through the hypervisor.
pub const PVRDMA: Costs = Costs {
    latency: Duration::from_micros(8),
    post: Duration::from_micros(2),
    poll: Duration::from_micros(2),
    register: Linear::new(200.0, 0.25),
    deregister: Linear::new(100.0, 0.05),
    ..QEDR
};

/// A post is a system call, and a deregistration waits for an RCU grace period.
pub const OMNI_PATH: Costs = Costs {
    gigabits: 100,
    strict_gigabits: 100,
    latency: Duration::from_micros(4),
    post: Duration::from_micros(1),
    deregister: Linear::new(10_000.0, 0.02),
    ..CONNECTX_6
};

impl Costs {
    /// The time for which a message occupies a port.
    pub fn on_wire(&self, bytes: u32, mtu: u32, is_relaxed: bool) -> Duration {
        let gigabits = if is_relaxed { self.gigabits } else { self.strict_gigabits };
        Linear::new(0.0, 8.0 / f64::from(gigabits)).of(self.with_headers(bytes, mtu))
    }

    /// The bytes that a message has on the wire.
    pub fn with_headers(&self, bytes: u32, mtu: u32) -> u64 {
        u64::from(bytes) + u64::from(bytes.div_ceil(mtu).max(1)) * u64::from(self.header_bytes)
    }
}

/// Something that does one thing at a time. Adapters are given by host and rail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// That of a rank.
    Core(usize),
    SpareCore(usize),
    /// The thread of a rank that waits for slow calls, and so takes no core.
    Background(usize),
    Firmware(usize, usize),
    Transmitter(usize, usize),
    Receiver(usize, usize),
}

/// Until when each resource is busy.
#[derive(Default)]
pub struct Clocks(HashMap<Resource, Duration>);

impl Clocks {
    pub fn free_at(&self, resource: Resource) -> Duration {
        self.0.get(&resource).copied().unwrap_or_default()
    }

    pub fn set(&mut self, resource: Resource, free_at: Duration) {
        self.0.insert(resource, free_at);
    }

    pub fn swap(&mut self, one: Resource, other: Resource) {
        let times = [(one, self.free_at(other)), (other, self.free_at(one))];
        self.0.extend(times);
    }

    /// Occupies all of `resources` for `time`, from `earliest` or once they are free. Returns the end.
    pub fn occupy(
        &mut self,
        resources: &[Resource],
        earliest: Duration,
        time: Duration,
    ) -> Duration {
        let start = resources.iter().map(|&one| self.free_at(one)).fold(earliest, Duration::max);
        self.0.extend(resources.iter().map(|&one| (one, start + time)));
        start + time
    }
}
