//! Both ends of the doctor's jobs: the command that starts them, and what their ranks print.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use serde::Serialize;
use serde::de::DeserializeOwned;
use weft_counters::Reading;
use weft_transport::rdma::DATAGRAM_SUFFIX;
use weft_verbs::inventory::Protocol;

use super::measure::{self, Peer, Speed};
use super::mpi::{Mpi, as_rank};
use super::verify::{Checked, Route, Verifier, Way, transfers};
use super::{Intake, Pair, Runner, stream};
use crate::host;

/// Starts the line of a rank's answer, among whatever its libraries print.
const ANSWER: &str = "weft-doctor-answer ";
const MAX_MESSAGES: usize = 40;

/// Runs jobs through `weft run`.
pub struct Launcher {
    /// The `weft` program, at a path that every host has.
    pub program: PathBuf,
    /// For one job.
    pub seconds: u32,
    /// Whether the settings let jobs use datagrams.
    pub tries_datagrams: bool,
}

/// What a rank does, as the hidden option `--as-rank` of `weft doctor` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Part {
    Examine,
    ReadCounters,
    /// Over a reliable connection.
    Measure,
    /// Sends too little to be given one.
    Greet,
    Incast,
    Verify,
    VerifyDatagrams,
}

impl Part {
    /// Returns the line to print. `library` is Weft's MPI library with the standard ABI.
    pub fn play(self, library: &Path) -> Result<String, String> {
        fn line(answer: impl Serialize) -> Result<String, String> {
            let json = serde_json::to_string(&answer).map_err(|error| error.to_string())?;
            Ok(format!("{ANSWER}{json}\n"))
        }
        let verify = |program: fn(&Mpi) -> std::io::Result<Checked>| {
            as_rank(library, |mpi| {
                program(mpi).map_err(|error| format!("cannot map memory: {error}"))
            })
        };
        match self {
            Self::Examine => line(host::examine()),
            Self::ReadCounters => line(Reading::of_this_host()),
            Self::Measure => line(as_rank(library, |mpi| measure::take_turns(mpi, Peer::time))?),
            Self::Greet => line(as_rank(library, |mpi| measure::take_turns(mpi, Peer::greet))?),
            Self::Incast => line(as_rank(library, |mpi| Ok(stream::run(mpi)))?),
            Self::Verify => line(verify(transfers::all)?),
            Self::VerifyDatagrams => line(verify(transfers::few)?),
        }
    }
}

/// The variables that one rank gets.
type Variables = Vec<(&'static str, String)>;

fn connected(_rank: usize) -> Variables {
    vec![("WEFT_DATAGRAMS", "off".to_owned())]
}

impl Launcher {
    /// An MPI job. Returns the answers in the order of `hosts`, and what the job has said.
    fn run_mpi<T: DeserializeOwned>(
        &self,
        hosts: &[&str],
        part: Part,
        variables: impl Fn(usize) -> Variables,
    ) -> (Vec<T>, Pair) {
        let (mut answers, lines) = self.run::<(i32, T)>(hosts, part, variables);
        answers.sort_by_key(|&(rank, _)| rank);
        let is_whole = answers.len() == hosts.len();
        let answers = answers.into_iter().filter(|_| is_whole).map(|(_, answer)| answer);
        (answers.collect(), read_report(lines))
    }

    /// One rank on each of `hosts`. Returns their answers, which are none if the job failed, and the
    /// lines of standard error.
    fn run<T: DeserializeOwned>(
        &self,
        hosts: &[&str],
        part: Part,
        variables: impl Fn(usize) -> Variables,
    ) -> (Vec<T>, Vec<String>) {
        let mut command = Command::new(&self.program);
        command.args(["run", "--bind-to", "none", "--timeout", &self.seconds.to_string()]);
        command.args((hosts.len() > 1).then_some("--report")).stdin(Stdio::null());
        let name = part.to_possible_value().expect("no part is skipped");
        for (rank, host) in hosts.iter().enumerate() {
            command.args((rank > 0).then_some(":")).args(["--host", host, "-np", "1"]);
            command.args(variables(rank).iter().flat_map(|(name, value)| ["-env", name, value]));
            command.arg(&self.program).args(["doctor", "--as-rank", name.get_name()]);
        }
        let output = match command.output() {
            Ok(output) => output,
            Err(error) => {
                return (
                    Vec::new(),
                    vec![format!("cannot run {}: {error}", self.program.display())],
                );
            }
        };
        let stdout = String::from_utf8_lossy(&output.stdout);
        let answer = |line: &str| serde_json::from_str(line.split_once(ANSWER)?.1).ok();
        let answers = stdout.lines().filter(|_| output.status.success()).filter_map(answer);
        // Another host's output must not control this terminal.
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines =
            stderr.lines().map(|line| line.replace(char::is_control, " ").trim().to_owned());
        (answers.collect(), lines.filter(|line| !line.is_empty()).collect())
    }
}

impl Runner for Launcher {
    fn examine(&self, host: &str) -> Result<host::Report, Vec<String>> {
        let (mut reports, mut messages) = self.run(&[host], Part::Examine, |_| Vec::new());
        messages.truncate(MAX_MESSAGES);
        reports.pop().ok_or(messages)
    }

    fn measure(&self, hosts: [&str; 2]) -> Pair {
        let (speeds, job) = self.run_mpi::<Speed>(&hosts, Part::Measure, connected);
        // Behind a black hole the figures are those of short packets, and every round would stall.
        let speeds = speeds.try_into().ok().filter(|_| !job.has_black_hole());
        let mut pair = Pair { speeds, ..job };
        let may_have_datagrams = pair.transport.as_deref() == Some("rdma")
            && pair.path.as_ref().is_some_and(|path| !path.contains(&Protocol::Iwarp.to_string()));
        if self.tries_datagrams && may_have_datagrams && speeds.is_some() {
            // Datagrams that get no answer leave the pair on a connection.
            let (answers, job) = self.run_mpi::<()>(&hosts, Part::Greet, |_| Vec::new());
            let is_datagrams = |path: String| path.ends_with(DATAGRAM_SUFFIX);
            pair.datagrams = Some(!answers.is_empty() && job.path.is_some_and(is_datagrams));
        }
        pair
    }

    fn read_counters(&self, host: &str) -> Option<Reading> {
        self.run(&[host], Part::ReadCounters, |_| Vec::new()).0.pop()
    }

    fn incast(&self, hosts: &[&str]) -> (Vec<Intake>, Vec<String>) {
        let (received, job) = self.run_mpi(hosts, Part::Incast, connected);
        (received, job.messages)
    }
}

impl Verifier for Launcher {
    fn check(&self, hosts: [&str; 2], route: &Route) -> (Vec<Checked>, Pair) {
        let part = if route.way == Way::Datagrams { Part::VerifyDatagrams } else { Part::Verify };
        self.run_mpi(&hosts, part, |rank| route.settings(rank))
    }
}

/// Separates the tables of `--report` from the job's warnings, which come before, and its error,
/// which follows.
fn read_report(lines: Vec<String>) -> Pair {
    let (mut pair, mut is_in_tables) = (Pair::default(), false);
    for line in lines {
        is_in_tables &= !line.starts_with("error:");
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["from", "to", "transport", ..] | ["no", "rank", "reported", ..] => is_in_tables = true,
            _ if !is_in_tables => pair.messages.push(line),
            // A pair that lost RDMA on the way has both, and TCP is what it was left with.
            [_, _, "shm" | "rdma" | "ofi" | "tcp", ..]
                if pair.transport.as_deref() == Some("tcp") => {}
            [_, _, transport @ ("shm" | "rdma" | "ofi" | "tcp"), ref path @ ..] => {
                (pair.transport, pair.path) = (Some(transport.to_owned()), Some(path.join(" ")));
            }
            _ => {}
        }
    }
    pair.messages.truncate(MAX_MESSAGES);
    pair
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_parted_from_the_tables() {
        let lines = [
            "warning: a path failed",
            "from  to  transport  device",
            "a     b   tcp        eth0, IPv4",
            "b     a   rdma       rxe0",
            "rank  host  seconds",
            "0     a     0.5",
            "error: rank 1 ended",
            "cause    unknown",
        ];
        let pair = read_report(lines.map(str::to_owned).into());
        assert_eq!(pair.way(), "tcp eth0, IPv4");
        assert_eq!(pair.messages, [lines[0], lines[6], lines[7]]);
    }
}
