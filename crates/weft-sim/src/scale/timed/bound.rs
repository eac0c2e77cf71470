//! What no algorithm can beat under the model. docs/internals/collectives.md derives it.
//!
//! Times are in nanoseconds, and rates in bytes for each.

use super::network::{COMPLETION, FAR, FLAG, LATENCY, NEAR, POST};
use super::{CORES_IN_A_CACHE, Time};
use crate::rdma::costs::{CONNECTX_6, COPY};
use crate::scale::Operation;

const MESSAGE: Time = POST + LATENCY + COMPLETION;
const NEAR_STEP: Time = FLAG + NEAR + FLAG;
const FAR_STEP: Time = FLAG + FAR + FLAG;

/// Until then, no path has three messages.
const HORIZON: Time = 3 * MESSAGE;

/// A count for each time before the horizon.
struct Count(Vec<f64>);

impl Count {
    /// Each count may depend on the earlier ones.
    fn new(count: impl Fn(&Self, Time) -> f64) -> Self {
        let mut all = Self(Vec::new());
        (0..HORIZON).for_each(|time| all.0.push(count(&all, time)));
        all
    }

    fn at(&self, time: Time) -> f64 {
        self.0[time as usize]
    }

    fn before(&self, time: Time, delay: Time) -> f64 {
        time.checked_sub(delay).map_or(0.0, |it| self.at(it))
    }

    /// If a core can have heard from so many ranks, from how many with steps on its host as well.
    fn then_flags(&self, cores: f64) -> Self {
        // A core reads one flag at a time, or else takes two steps.
        let delays = (0..CORES_IN_A_CACHE.min(cores as usize) as Time - 1)
            .map(|earlier| (NEAR_STEP + earlier * FLAG).min(2 * NEAR_STEP));
        let near =
            Self::new(|_, t| self.at(t) + delays.clone().map(|it| self.before(t, it)).sum::<f64>());
        let far = Self::new(|far, t| {
            let across = near.before(t, FAR_STEP) + far.before(t, FAR_STEP);
            far.before(t, FLAG) + across.max(far.before(t, NEAR_STEP))
        });
        Self::new(|_, t| (near.at(t) + far.at(t)).min(cores * self.at(t)))
    }

    /// The same by taking one message after another.
    fn then_message(&self) -> Self {
        Self::new(|heard, t| heard.before(t, COMPLETION) + self.before(t, MESSAGE))
    }

    /// If a core can reach so many ranks, how many with a post that all of its host read first.
    fn after_post(&self, cores: f64) -> Self {
        let cache = cores.min(CORES_IN_A_CACHE as f64);
        Self::new(|_, t| {
            let near = (cache - 1.0) * self.before(t, NEAR_STEP);
            self.at(t) + near + (cores - cache) * self.before(t, FAR_STEP)
        })
    }

    /// The same by sending one message after another.
    fn after_send(&self) -> Self {
        Self::new(|reached, t| reached.before(t, POST) + self.before(t, MESSAGE))
    }
}

/// In microseconds, on two or more `hosts` of `ranks_each`. `bytes` is as in a workload.
pub fn lower_bound(
    operation: Operation,
    hosts: usize,
    ranks_each: usize,
    bytes: usize,
) -> Option<f64> {
    let [hosts, cores, bytes] = [hosts, ranks_each, bytes].map(|it| it as f64);
    let (ranks, others) = (hosts * cores, hosts - 1.0);
    let port = f64::from(CONNECTX_6.gigabits) / 8.0;
    let carry = |bytes: f64| MESSAGE as f64 + bytes / port;
    // For each rank of a host. Its port can fill buffers beside the cores.
    let write = |bytes: f64| bytes * cores / (cores / COPY.nanoseconds_per_byte + port);
    // Whatever a rank cannot know at some time, it has to write afterwards.
    let finish = |total: f64, known: &dyn Fn(Time) -> f64| {
        let unfinished = (0..HORIZON).filter(|&t| known(t) < total);
        unfinished.map(|t| t as f64 + write(total - known(t))).fold(0.0, f64::max)
    };

    // By paths with no message, with one and with two.
    let local = Count::new(|_, _| 1.0).then_flags(cores);
    let direct = local.then_message().then_flags(cores);
    let relayed = direct.then_message().then_flags(cores);
    let heard = |t| local.at(t) + direct.at(t) + relayed.at(t);
    let barrier = (0..HORIZON).take_while(|&t| heard(t) < ranks).count() as f64;

    let bounds = match operation {
        _ if others == 0.0 => return None,
        Operation::Barrier => vec![barrier],
        Operation::Bcast => {
            // The ranks that a byte can have reached, this long after it came to another host.
            let local = Count::new(|_, _| 1.0).after_post(cores);
            let relayed = local.after_send().after_post(cores);
            let reach = |t| local.before(t, MESSAGE) + relayed.before(t, MESSAGE);
            let spread = Count::new(|sum, t| sum.before(t, 1) + port * reach(t));
            let from_root = |t| spread.at(t) / (ranks - cores);
            vec![finish(bytes, &from_root), carry(bytes)]
        }
        Operation::Allreduce => {
            // The operands that a port can have brought to its host's ranks, summed over those.
            let foreign = ranks - cores;
            let sent = Count::new(|_, t| heard(t).min(foreign));
            let brought = Count::new(|sum, t| sum.before(t, 1) + port * sent.before(t, MESSAGE));
            let spread = brought.after_post(cores);
            let reduced = |t| if heard(t) < ranks { 0.0 } else { spread.at(t) / cores / foreign };
            let work = write(2.0 * bytes * (ranks - 1.0) / ranks);
            vec![finish(bytes, &reduced), carry(2.0 * bytes * others / hosts), work]
        }
        Operation::Allgather => {
            vec![finish(ranks * bytes, &|t| heard(t) * bytes), carry(others * cores * bytes)]
        }
        Operation::Alltoall => vec![barrier, carry(others * cores * cores * bytes)],
        _ => return None,
    };
    Some(bounds.into_iter().fold(0.0, f64::max) / 1e3)
}
