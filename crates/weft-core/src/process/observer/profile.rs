//! The times of a rank's calls, for `--report` and `--trace`.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use weft_pmi::watch::{CallTotal, Profile, Span, Timeline, Watch};
use weft_transport::Peer;

/// This many spans, with the names of all calls, fit a packet.
const SPANS_IN_A_PACKET: usize = 1024;
/// More than a report shows.
const MAX_PEERS: usize = 64;
/// Tests that follow each other this closely are one span, or polling would fill the disk.
const POLLING_GAP: Duration = Duration::from_micros(100);

pub struct Recorder {
    began: Instant,
    /// The same moment, since 1970.
    began_by_clock: Duration,
    /// The count and the time of each call.
    totals: HashMap<&'static str, (u64, Duration)>,
    algorithms: HashMap<[&'static str; 3], u64>,
    threads: HashMap<libc::pthread_t, u32>,
    timeline: Timeline,
}

impl Recorder {
    pub fn new(began: Instant) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            began,
            began_by_clock: now.saturating_sub(began.elapsed()),
            totals: HashMap::default(),
            algorithms: HashMap::default(),
            threads: HashMap::default(),
            timeline: Timeline::default(),
        }
    }

    pub fn record(&mut self, name: &'static str, start: Instant, end: Instant, watch: &Watch) {
        let (count, time) = self.totals.entry(name).or_default();
        (*count, *time) = (*count + 1, *time + (end - start));
        if watch.wants_timeline() {
            self.add_span(name, start, end);
            if self.timeline.spans.len() >= SPANS_IN_A_PACKET {
                self.send_timeline(watch, true);
            }
        }
    }

    pub fn count_algorithm(&mut self, names: [&'static str; 3]) {
        *self.algorithms.entry(names).or_default() += 1;
    }

    fn add_span(&mut self, call: &'static str, start: Instant, end: Instant) {
        let by_clock =
            |time: Instant| (self.began_by_clock + (time - self.began)).as_nanos() as u64;
        let (start, end) = (by_clock(start), by_clock(end));
        let next_thread = self.threads.len() as u32;
        // SAFETY: `pthread_self` only reads the thread pointer.
        let thread = *self.threads.entry(unsafe { libc::pthread_self() }).or_insert(next_thread);
        let Timeline { names, spans } = &mut self.timeline;
        let name = names.iter().position(|name| name == call).unwrap_or_else(|| {
            names.push(call.to_owned());
            names.len() - 1
        }) as u16;
        let polls =
            || ["MPI_Test", "MPI_Iprobe", "MPI_Improbe"].iter().any(|poll| call.starts_with(poll));
        match spans.last_mut() {
            Some(last)
                if (last.name, last.thread) == (name, thread)
                    && start.saturating_sub(last.start + last.nanos)
                        < POLLING_GAP.as_nanos() as u64
                    && polls() =>
            {
                (last.nanos, last.calls) = (end - last.start, last.calls.saturating_add(1));
            }
            _ => spans.push(Span { name, thread, start, nanos: end - start, calls: 1 }),
        }
    }

    pub fn send_timeline(&mut self, watch: &Watch, may_wait: bool) {
        if !self.timeline.spans.is_empty() && watch.extend_timeline(&self.timeline, may_wait) {
            self.timeline.spans.clear();
            self.timeline.names.clear();
        }
    }

    /// `sent` has the bytes for each peer, of which those below `job_size` are ranks.
    pub fn profile(&self, mut sent: Vec<(Peer, u64)>, job_size: usize) -> Profile {
        let sent_in_all = sent.iter().map(|&(_, bytes)| bytes).sum();
        sent.retain(|&(peer, bytes)| peer.index() < job_size && bytes > 0);
        sent.sort_by_key(|&(_, bytes)| Reverse(bytes));
        sent.truncate(MAX_PEERS);
        let total = |(name, &(count, time)): (&&str, &(u64, Duration))| CallTotal {
            name: (*name).to_owned(),
            count,
            nanos: time.as_nanos() as u64,
        };
        Profile {
            nanos: self.began.elapsed().as_nanos() as u64,
            calls: self.totals.iter().map(total).collect(),
            sent_to: sent.into_iter().map(|(peer, bytes)| (peer.0, bytes)).collect(),
            sent_in_all,
            gpu_paths: weft_cuda::usage::counts(),
            algorithms: self.algorithms.iter().map(|(it, &n)| (it.map(str::to_owned), n)).collect(),
        }
    }
}
