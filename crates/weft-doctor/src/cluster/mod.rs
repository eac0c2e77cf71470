//! Tests the paths between hosts, and finds the outliers.
//!
//! Each host is examined by a job of one rank, and each pair is measured by jobs of two, which the
//! launcher starts and which loads the installed MPI library. So a pair takes the path that a
//! user's job would, and a pair that fails or hangs affects no other.

mod html;
mod jobs;
mod matrix;
mod measure;
mod rounds;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::finding::Finding;
use crate::host;
pub use jobs::{Launcher, Part};
pub use measure::Speed;

/// Each job holds a few processes and descriptors here.
const MAX_JOBS_AT_ONCE: usize = 64;

/// A host that has failed with this many healthy partners, and worked with none, is left out.
const FAILURES_TO_GIVE_UP: usize = 3;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub hosts: Vec<Host>,
    /// Those that were tried.
    pub pairs: Vec<Pair>,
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
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pair {
    /// Places in [`Report::hosts`].
    pub hosts: [usize; 2],
    pub quality: Quality,
    /// `rdma`, `tcp` or `shm`.
    pub transport: Option<String>,
    /// The devices and addresses that were used.
    pub path: Option<String>,
    /// With the first host as the sender, and then the second. `None` if the job failed.
    pub speeds: Option<[Speed; 2]>,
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
}

/// Each host meets `max_rounds` others at most. Shows a progress bar if standard error is a terminal.
pub fn survey(runner: &impl Runner, names: &[String], max_rounds: usize) -> Report {
    let bar = progress_bar("hosts", names.len());
    let hosts = at_once(names, &bar, |name| match runner.examine(name) {
        Ok(report) => Host { name: name.clone(), report: Some(report), ..Host::default() },
        Err(messages) => Host { name: name.clone(), messages, ..Host::default() },
    });
    drop(bar);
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
    pairs.sort_by_key(|pair| pair.hosts);
    verdict::judge(hosts, pairs)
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
