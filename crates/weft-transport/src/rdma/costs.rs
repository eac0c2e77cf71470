//! What copying and registering cost on a rail, as measured, and which of them is cheaper.
//!
//! Nothing is measured before the first message above the eager limit, and registration not before
//! the first that is long enough to be read in pieces. Times are in nanoseconds.

use std::hint::black_box;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use foldhash::HashMap;
use weft_verbs::{Access, Domain, Job, Runtime};

use super::memory::buffers::Mapping;
use crate::advice::Pieces;
use crate::link::BATCH_BYTES;

/// The length of the longer trial registration, and of the shortest message to be read in pieces.
pub const TRIAL_BYTES: usize = 1 << 20;
const SHORT_TRIAL_BYTES: usize = 4096;

/// The best of this many trials counts, since any one may be interrupted.
pub const TRIALS: usize = 3;

/// No trial starts once the trials have taken this long. On some adapters the first one does.
const TRIAL_BUDGET: Duration = Duration::from_millis(5);

/// A trial copy stays in the processor's cache, and a long message does not. One core streams from
/// main memory at about 12.5 GB/s at best.
const LEAST_COPY_PER_BYTE: f64 = 0.08;

/// Copying counts as filling a link if it takes at most this multiple of the link's time. Packet
/// headers take the link about that much longer than its nominal rate says.
const LINK_MARGIN: f64 = 1.05;

/// Two round trips, which a read in pieces needs and an eager message does not.
const HANDSHAKE: f64 = 10_000.0;

/// The ratios of a round's length to that of the one before that are considered.
const GROWTHS: [f64; 6] = [0.5, 0.6, 0.75, 0.9, 1.0, 1.3];

/// A time that grows with a length.
#[derive(Clone, Copy, Debug)]
struct Linear {
    fixed: f64,
    per_byte: f64,
}

/// The times of `width` calls at once, by the length of each.
#[derive(Clone, Copy, Debug)]
struct Pinning {
    width: usize,
    register: Linear,
    deregister: Linear,
}

type Pinnings = [Option<Pinning>; 2];

/// A value that a job measures, once it has been asked for.
struct Measured<T>(Option<Arc<OnceLock<Option<T>>>>);

pub struct Costs {
    /// Of one work request.
    pub post: Option<Duration>,
    copy_per_byte: Measured<f64>,
    pinnings: Measured<Pinnings>,
    /// By a length's power of two and a link's rate, since the search is too slow for each message.
    best: HashMap<(u32, u32), (Pinning, Pieces)>,
    runtime: Arc<dyn Runtime>,
}

impl Costs {
    pub fn new(runtime: Arc<dyn Runtime>) -> Self {
        let (copy_per_byte, pinnings) = (Measured(None), Measured(None));
        Self { post: None, copy_per_byte, pinnings, best: HashMap::default(), runtime }
    }

    /// Whether copying through registered buffers is known to fill a link of this rate.
    pub fn copying_fills(&mut self, megabits: u32) -> bool {
        let copying = self.copying_per_byte().filter(|_| megabits > 0);
        copying.is_some_and(|copying| copying <= wire_per_byte(megabits) * LINK_MARGIN)
    }

    /// The best way to register `len` bytes for one use, if it is known to beat copying them.
    pub fn pieces(
        &mut self,
        (domain, access): (&Arc<dyn Domain>, Access),
        megabits: u32,
        len: usize,
    ) -> Option<Pieces> {
        if len < TRIAL_BYTES || self.copying_fills(megabits) {
            return None;
        }
        let domain = domain.clone();
        let measure = move |runtime: &dyn Runtime| time_pinnings(runtime, &domain, access);
        let (pinnings, wire) =
            (self.pinnings.get(&self.runtime, measure)?, wire_per_byte(megabits));
        let (pinning, pieces) = *self.best.entry((len.ilog2(), megabits)).or_insert_with(|| {
            let all = pinnings.into_iter().flatten();
            let choices = all.flat_map(|it| it.choices().map(move |pieces| (it, pieces)));
            let time = |&(it, pieces): &(Pinning, _)| it.time_of(pieces, 1 << len.ilog2(), wire);
            choices.min_by_key(|choice| time(choice) as u64).expect("one width has been timed")
        });
        let time = pinning.time_of(pieces, len, wire);
        (time + HANDSHAKE < self.copying_per_byte()? * len as f64).then_some(pieces)
    }

    fn copying_per_byte(&mut self) -> Option<f64> {
        let copy = self.copy_per_byte.get(&self.runtime, time_copy)?;
        Some(copy.max(LEAST_COPY_PER_BYTE) + nanoseconds(self.post?) / BATCH_BYTES as f64)
    }
}

impl<T: Copy + Send + Sync + 'static> Measured<T> {
    /// `None` until the job has run, or if it has failed.
    fn get(
        &mut self,
        runtime: &Arc<dyn Runtime>,
        measure: impl FnOnce(&dyn Runtime) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let value = self.0.get_or_insert_with(|| {
            let value = Arc::new(OnceLock::new());
            let (result, shared) = (value.clone(), runtime.clone());
            runtime.defer(Box::new(move || _ = result.set(measure(&*shared))));
            value
        });
        *value.get()?
    }
}

impl Linear {
    /// The line through the times of the two trial lengths.
    fn through([short, long]: [Duration; 2]) -> Self {
        let per_byte =
            nanoseconds(long.saturating_sub(short)) / (TRIAL_BYTES - SHORT_TRIAL_BYTES) as f64;
        Self { fixed: nanoseconds(short) - per_byte * SHORT_TRIAL_BYTES as f64, per_byte }
    }

    fn of(self, len: usize) -> f64 {
        self.fixed + self.per_byte * len as f64
    }
}

impl Pinning {
    /// Every way to cut a message into rounds of this width.
    fn choices(self) -> impl Iterator<Item = Pieces> {
        let with = move |rounds| GROWTHS.map(|growth| Pieces::new(rounds, self.width, growth));
        (1..=Pieces::MOST / self.width).flat_map(with)
    }

    /// Both ends register the rounds in turn, and then deregister each once it has been read.
    fn time_of(self, pieces: Pieces, len: usize, wire_per_byte: f64) -> f64 {
        let lens = || pieces.cut(len).step_by(self.width).map(|piece| piece.len());
        let (mut registered, mut read) = (0.0, 0.0_f64);
        let mut deregistered: f64 = lens().map(|len| self.register.of(len)).sum();
        for len in lens() {
            registered += self.register.of(len);
            read = read.max(registered) + wire_per_byte * (self.width * len) as f64;
            deregistered = deregistered.max(read) + self.deregister.of(len);
        }
        deregistered
    }
}

/// A port that does not give its rate counts as no bottleneck.
fn wire_per_byte(megabits: u32) -> f64 {
    if megabits == 0 { 0.0 } else { 8000.0 / f64::from(megabits) }
}

fn nanoseconds(time: Duration) -> f64 {
    time.as_nanos() as f64
}

pub fn timed<T>(runtime: &dyn Runtime, work: impl FnOnce() -> T) -> (T, Duration) {
    let start = runtime.clock();
    let result = work();
    (result, runtime.clock() - start)
}

fn time_copy(runtime: &dyn Runtime) -> Option<f64> {
    const LEN: usize = 8 * BATCH_BYTES;
    let (from, mut to) = (vec![1; LEN], vec![2; LEN]);
    let mut trial = || timed(runtime, || runtime.copy(black_box(&from), black_box(&mut to))).1;
    (0..TRIALS).map(|_| trial()).min().map(|time| nanoseconds(time) / LEN as f64)
}

/// For one registration at a time, and for two if there is a spare core. Two may be no faster, as
/// where the adapter's firmware takes them in turn.
fn time_pinnings(
    runtime: &dyn Runtime,
    domain: &Arc<dyn Domain>,
    access: Access,
) -> Option<Pinnings> {
    let single = time_pinning(runtime, domain, access, 1)?;
    let double = runtime.has_spare_core().then(|| time_pinning(runtime, domain, access, 2));
    Some([Some(single), double.flatten()])
}

/// `None` if the device refuses, or is too slow for both lengths to be tried.
fn time_pinning(
    runtime: &dyn Runtime,
    domain: &Arc<dyn Domain>,
    access: Access,
    width: usize,
) -> Option<Pinning> {
    let mapping = Mapping::new(width * TRIAL_BYTES).ok()?;
    // A message's pages have been touched, so the trials must not pay for page faults.
    // SAFETY: the mapping is new, writable, and has this length.
    unsafe { mapping.start.write_bytes(1, width * TRIAL_BYTES) };
    let time_of = |mut jobs: Vec<Job>| {
        let (first, second) = (jobs.remove(0), jobs.pop());
        let run = || match second {
            Some(second) => runtime.join(first, second),
            None => first(),
        };
        timed(runtime, run).1
    };
    let (start, mut best) = (runtime.clock(), [[Duration::MAX; 2]; 2]);
    for (which, len) in [(0, SHORT_TRIAL_BYTES), (1, TRIAL_BYTES)].repeat(TRIALS) {
        if runtime.clock() - start > TRIAL_BUDGET {
            break;
        }
        let (made, outcomes) = mpsc::channel();
        let register = |index| {
            let (domain, made) = (domain.clone(), made.clone());
            let start = mapping.start.expose_provenance() + index * TRIAL_BYTES;
            Box::new(move || {
                let start = std::ptr::with_exposed_provenance_mut(start);
                // SAFETY: no request uses the keys, and the registration ends before the mapping.
                _ = made.send(unsafe { domain.register(start, len, access) });
            }) as Job
        };
        let to_register = time_of((0..width).map(register).collect());
        let deregister = |made: Result<_, _>| made.ok().map(|it| Box::new(|| drop(it)) as Job);
        let to_deregister = time_of(outcomes.try_iter().map(deregister).collect::<Option<_>>()?);
        for (best, time) in best.iter_mut().zip([to_register, to_deregister]) {
            best[which] = best[which].min(time);
        }
    }
    let [register, deregister] = best.map(Linear::through);
    (best[0][1] < Duration::MAX).then_some(Pinning { width, register, deregister })
}
