//! Tests the paths between hosts, and finds the outliers. [`verify`] runs jobs in the same way.
//!
//! Each host is examined by a job of one rank, and each pair is measured by jobs of two, which the
//! launcher starts and which loads the installed MPI library. So a pair takes the path that a
//! user's job would, and a pair that fails or hangs affects no other.

mod fabrics;
mod gpus;
mod growth;
mod html;
mod incast;
mod jobs;
mod matrix;
mod measure;
mod mpi;
mod pattern;
mod rounds;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod verdict;
pub mod verify;

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use weft_counters::Reading;

use crate::counters::Span;
use crate::finding::Finding;
use crate::host;
pub use incast::Incast;
pub use jobs::{Launcher, Part};
pub use measure::Speed;
pub use stream::Intake;

/// Each job holds a few processes and descriptors here.
const MAX_JOBS_AT_ONCE: usize = 64;

/// Of the jobs that should have the fabric nearly to themselves.
const FEW_JOBS_AT_ONCE: usize = 8;

/// A host that has failed with this many healthy partners, and worked with none, is left out.
const FAILURES_TO_GIVE_UP: usize = 3;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub hosts: Vec<Host>,
    /// Those that were tried.
    pub pairs: Vec<Pair>,
    pub incasts: Vec<Incast>,
    /// The worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Host {
    pub name: String,
    /// Why it is an outlier.
    pub odd: Option<String>,
    /// As a rank sees the host. `None` if no rank could be started there.
    pub report: Option<host::Report>,
    /// What the launcher said in that case.
    pub messages: Vec<String>,
    /// How its counters grew while pairs of hosts ran. `None` if it has none.
    pub growth: Option<Reading>,
    pub incast_growth: Option<Reading>,
    #[serde(skip)]
    pub last_counters: Option<Reading>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pair {
    /// Places in [`Report::hosts`].
    pub hosts: [usize; 2],
    pub quality: Quality,
    /// `rdma`, `ofi`, `tcp` or `shm`.
    pub transport: Option<String>,
    /// The devices and addresses that were used.
    pub path: Option<String>,
    /// With the first host as the sender, and then the second. `None` if the job failed.
    pub speeds: Option<[Speed; 2]>,
    /// It was slow at first. Each of its figures is the better of two.
    pub measured_twice: bool,
    /// Whether datagrams pass as well. `None` where jobs would not use them.
    pub datagrams: Option<bool>,
    /// What the better pairs on this transport reach, if there are enough to tell.
    pub usual: Option<Speed>,
    /// The job's warnings and errors.
    pub messages: Vec<String>,
    /// The RDMA paths, in the order in which the transport tries them.
    pub candidates: Vec<String>,
    /// Why the other ports give none.
    pub rejections: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Quality {
    #[default]
    Good,
    /// Much slower than the other pairs on its transport.
    Slow,
    /// On TCP, in a cluster that has RDMA.
    Fallback,
    Failed,
}

/// What runs the jobs.
pub trait Runner: Sync {
    /// The error is what the launcher said.
    fn examine(&self, host: &str) -> Result<host::Report, Vec<String>>;

    /// Fills in the transport, path, speeds, datagrams and messages.
    fn measure(&self, hosts: [&str; 2]) -> Pair;

    fn read_counters(&self, host: &str) -> Option<Reading>;

    /// Returns what each host has received, or nothing if the job failed, and the job's messages.
    fn incast(&self, hosts: &[&str]) -> (Vec<Intake>, Vec<String>);
}

/// Each host meets `max_rounds` others at most. Shows a progress bar if standard error is a terminal.
pub fn survey(runner: &impl Runner, names: &[String], max_rounds: usize) -> Report {
    let mut hosts = examine_all(runner, names);
    let reached: Vec<_> = (0..hosts.len()).filter(|&host| hosts[host].report.is_some()).collect();
    let rounds: Vec<_> = rounds::of_disjoint_pairs(&reached).take(max_rounds).collect();
    let bar = progress_bar("pairs", rounds.iter().map(Vec::len).sum());
    let mut pairs = Vec::new();
    for mut round in rounds {
        let (planned, is_hopeless) = (round.len(), hopeless(hosts.len(), &pairs));
        round.retain(|pair| !pair.iter().any(|&host| is_hopeless[host]));
        bar.inc((planned - round.len()) as u64);
        let measure =
            |&hosts: &[usize; 2]| Pair { hosts, ..runner.measure(hosts.map(|host| &*names[host])) };
        pairs.extend(at_once(&round, &bar, measure));
    }
    drop(bar);
    pairs.sort_by_key(|pair| pair.hosts);
    measure_slow_pairs_again(runner, &hosts, &mut pairs);
    growth::note(runner, &mut hosts, Span::Run);
    verdict::judge(hosts, pairs)
}

/// Follows a [`survey`], which tells the hosts that work and their speeds.
pub fn add_incasts(runner: &impl Runner, mut report: Report) -> Report {
    let groups = incast::groups(&report);
    let run = |hosts: &Vec<usize>| {
        let names: Vec<_> = hosts.iter().map(|&host| &*report.hosts[host].name).collect();
        let (received, messages) = runner.incast(&names);
        Incast { hosts: hosts.clone(), received, messages }
    };
    let bar = progress_bar("incasts", groups.len());
    report.incasts =
        groups.chunks(FEW_JOBS_AT_ONCE).flat_map(|some| at_once(some, &bar, run)).collect();
    drop(bar);
    if !groups.is_empty() {
        growth::note(runner, &mut report.hosts, Span::Incast);
    }
    report.findings = verdict::findings(&report);
    report
}

fn examine_all(runner: &impl Runner, names: &[String]) -> Vec<Host> {
    at_once(names, &progress_bar("hosts", names.len()), |name| match runner.examine(name) {
        Ok(report) => Host { name: name.clone(), report: Some(report), ..Host::default() },
        Err(messages) => Host { name: name.clone(), messages, ..Host::default() },
    })
}

/// A pair may have met another job, or the round's other pairs on a shared link. A better figure may
/// raise what is usual, and so make further pairs slow.
fn measure_slow_pairs_again(runner: &impl Runner, hosts: &[Host], pairs: &mut [Pair]) {
    let bar = progress_bar("slow pairs", 0);
    loop {
        verdict::grade(hosts, pairs);
        let slow = pairs.iter_mut().filter(|it| it.quality == Quality::Slow && !it.measured_twice);
        let (mut round, mut left) = (Vec::<&mut Pair>::new(), 0);
        for pair in slow {
            let is_busy = |host| round.iter().any(|other| other.hosts.contains(host));
            if round.len() < FEW_JOBS_AT_ONCE && !pair.hosts.iter().any(is_busy) {
                round.push(pair);
            }
            left += 1;
        }
        if round.is_empty() {
            return;
        }
        bar.set_length(bar.position() + left);
        let seconds =
            at_once(&round, &bar, |it| runner.measure(it.hosts.map(|host| &*hosts[host].name)));
        for (pair, mut second) in round.into_iter().zip(seconds) {
            // A failure or a fall to TCP is worse news, and stands.
            if let Some((old, new)) = pair.speeds.zip(second.speeds.as_mut())
                && pair.transport == second.transport
            {
                *new = [0, 1].map(|sender| new[sender].best(old[sender]));
            }
            *pair = Pair { hosts: pair.hosts, measured_twice: true, ..second };
        }
    }
}

/// By host. Each failure may take a whole time-out, and would hold up every round.
fn hopeless(hosts: usize, pairs: &[Pair]) -> Vec<bool> {
    let (worked, failed): (Vec<_>, Vec<_>) = pairs.iter().partition(|pair| pair.speeds.is_some());
    let (mut has_worked, mut failures) = (vec![false; hosts], vec![0; hosts]);
    worked.iter().flat_map(|pair| pair.hosts).for_each(|host| has_worked[host] = true);
    for [host, partner] in failed.iter().flat_map(|&&Pair { hosts: [a, b], .. }| [[a, b], [b, a]]) {
        failures[host] += usize::from(has_worked[partner] || worked.is_empty());
    }
    (0..hosts).map(|host| !has_worked[host] && failures[host] >= FAILURES_TO_GIVE_UP).collect()
}

/// The results are in the order of `items`.
fn at_once<T: Sync, R: Send>(
    items: &[T],
    bar: &ProgressBar,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..items.len().min(MAX_JOBS_AT_ONCE) {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    *result = Some(work(item));
                    bar.inc(1);
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}

fn progress_bar(noun: &'static str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{pos}/{len} {msg} [{bar:40}] {elapsed}");
    let bar = ProgressBar::new(length as u64)
        .with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_message(noun)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}

impl Report {
    fn names(&self, pair: &Pair) -> [&str; 2] {
        pair.hosts.map(|host| self.hosts[host].name.as_str())
    }

    fn pairs_of(&self, host: usize) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(move |pair| pair.hosts.contains(&host))
    }
}
