//! `weft doctor --verify`: checked data through every protocol, kind of memory and rail.
//!
//! Each path gets a job of two ranks, whose settings leave it no other. The job's own report then
//! confirms which path it took.

mod findings;
mod memory;
mod plan;
#[cfg(test)]
mod tests;
mod text;
pub(super) mod transfers;

use serde::Serialize;
use weft_settings::Settings;

use super::{Host, Pair, Runner, at_once, examine_all, growth, progress_bar, verdict};
use crate::about::About;
use crate::counters::Span;
use crate::finding::{self, Finding};
pub(super) use findings::wrong_data;
pub use plan::{Route, Way};
pub use transfers::Checked;

#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    #[serde(flatten)]
    pub about: About,
    pub hosts: Vec<Host>,
    pub paths: Vec<Path>,
    /// The worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Path {
    #[serde(flatten)]
    pub route: Route,
    pub result: Outcome,
    /// The transport, devices and addresses, as `mpirun --report` gives them.
    pub taken: String,
    /// What has been checked, apart from the messages that were timed.
    pub transfers: u64,
    pub bytes: u64,
    /// The best for a long message, in the slower direction.
    pub megabytes_per_second: Option<f64>,
    /// That speed as a fraction of the links' rate.
    pub share_of_link: Option<f64>,
    /// The first transfers that were wrong, and how.
    pub wrong: Vec<String>,
    /// The job's warnings and errors.
    pub messages: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    /// The data was right, but went another way.
    NotTaken,
    Failed,
    WrongData,
}

/// Runs the job for one path.
pub trait Verifier: Runner {
    /// Returns each rank's answer, or none if the job failed, and the job's path and messages.
    fn check(&self, hosts: [&str; 2], route: &Route) -> (Vec<Checked>, Pair);
}

/// Each host is paired with one other. Shows a progress bar if standard error is a terminal.
pub fn verify(runner: &impl Verifier, names: &[String], settings: &Settings) -> Verification {
    let about = About::now(settings);
    let mut hosts = examine_all(runner, names);
    let reached = (0..hosts.len()).filter(|&host| hosts[host].report.is_some());
    // The routes of one list run in turn, and the lists of one round at once.
    let mut rounds = vec![Vec::from_iter(reached.map(|host| plan::within(host, settings)))];
    for pairs in plan::rounds(&hosts) {
        rounds.push(pairs.into_iter().map(|pair| plan::between(&hosts, pair, settings)).collect());
    }
    let bar = progress_bar("paths", rounds.iter().flatten().map(Vec::len).sum());
    let check = |route: &Route| {
        let ends = route.hosts.map(|host| &*names[host]);
        let (answers, job) = runner.check(ends, route);
        bar.inc(1);
        Path::new(route.clone(), ends, &answers, job)
    };
    let check_all = |routes: &Vec<Route>| Vec::from_iter(routes.iter().map(check));
    let unseen = indicatif::ProgressBar::hidden();
    let paths = Vec::from_iter(
        rounds.iter().flat_map(|round| at_once(round, &unseen, check_all)).flatten(),
    );
    drop(bar);
    growth::note(runner, &mut hosts, Span::Run);
    let of_hosts = verdict::judge(hosts, Vec::new());
    let mut all = Verification { about, hosts: of_hosts.hosts, paths, findings: Vec::new() };
    all.findings = finding::merge(findings::of(&all).into_iter().chain(of_hosts.findings));
    all
}

impl Path {
    fn new(mut route: Route, hosts: [&str; 2], answers: &[Checked], job: Pair) -> Self {
        let mut wrong = Vec::new();
        for (host, Checked { wrong: its, intake, .. }) in hosts.iter().zip(answers) {
            let timed = intake.iter().flat_map(|intake| &intake.wrong_data);
            let all = its.iter().cloned().chain(timed.map(|how| format!("a long message: {how}")));
            wrong.extend(all.map(|line| format!("on {host}, {line}")));
        }
        if route.way == Way::Tcp && route.hosts[0] != route.hosts[1] {
            let words = Vec::from_iter(job.path.iter().flat_map(|path| path.split([' ', ','])));
            let speeds = answers.iter().flat_map(|answer| &answer.interfaces);
            let used = speeds.filter(|(name, _)| words.contains(&name.as_str()));
            route.link_megabits = used.map(|(_, &megabits)| megabits).min().filter(|&it| it > 0);
        }
        let speeds = answers.iter().filter_map(|answer| Some(answer.intake.as_ref()?.best));
        let speed = speeds.min_by(f64::total_cmp);
        Self {
            result: match answers {
                _ if !wrong.is_empty() => Outcome::WrongData,
                [_, _] if route.was_taken_by(&job) => Outcome::Passed,
                [_, _] => Outcome::NotTaken,
                _ => Outcome::Failed,
            },
            taken: job.way(),
            transfers: answers.iter().map(|answer| answer.transfers).sum(),
            bytes: answers.iter().map(|answer| answer.bytes).sum(),
            megabytes_per_second: speed,
            share_of_link: speed
                .zip(route.link_megabits)
                .map(|(speed, link)| 8.0 * speed / f64::from(link)),
            wrong,
            messages: job.messages,
            route,
        }
    }
}
