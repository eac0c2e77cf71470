//! Both ends of the doctor's jobs: the command that starts them, and what their ranks print.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;
use weft_transport::rdma::DATAGRAM_SUFFIX;
use weft_verbs::inventory::Protocol;

use super::measure::{self, Speed};
use super::{Pair, Runner};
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

/// What a rank does.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    Examine,
    /// Over a reliable connection.
    Measure,
    /// Sends too little to be given one.
    Greet,
}

impl Part {
    /// The hidden option of `weft doctor` that names the part.
    fn flag(self) -> &'static str {
        match self {
            Self::Examine => "--examine-as-rank",
            Self::Measure => "--measure-as-rank",
            Self::Greet => "--greet-as-rank",
        }
    }

    /// Returns the line to print. `library` is Weft's MPI library with the standard ABI.
    pub fn play(self, library: &Path) -> Result<String, String> {
        let answer = match self {
            Self::Examine => serde_json::to_string(&host::examine()),
            Self::Measure => {
                serde_json::to_string(&measure::as_rank(library, measure::Peer::time)?)
            }
            Self::Greet => serde_json::to_string(&measure::as_rank(library, measure::Peer::greet)?),
        };
        Ok(format!("{ANSWER}{}\n", answer.map_err(|error| error.to_string())?))
    }
}

impl Launcher {
    /// The ranks' answers, which are none if the job failed, and the lines of standard error.
    fn run<T: DeserializeOwned>(&self, hosts: &[&str], part: Part) -> (Vec<T>, Vec<String>) {
        let mut command = Command::new(&self.program);
        command.args(["run", "--host", &hosts.join(","), "-np", &hosts.len().to_string()]);
        command.args(["--bind-to", "none", "--timeout", &self.seconds.to_string()]);
        command.args((!matches!(part, Part::Examine)).then_some("--report"));
        command.envs(matches!(part, Part::Measure).then_some(("WEFT_DATAGRAMS", "off")));
        command.arg(&self.program).args(["doctor", part.flag()]).stdin(Stdio::null());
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
        let (mut reports, mut messages) = self.run(&[host], Part::Examine);
        messages.truncate(MAX_MESSAGES);
        reports.pop().ok_or(messages)
    }

    fn measure(&self, hosts: [&str; 2]) -> Pair {
        let (mut answers, lines) = self.run::<(i32, Speed)>(&hosts, Part::Measure);
        answers.sort_by_key(|&(rank, _)| rank);
        let speeds =
            <[_; 2]>::try_from(answers).ok().map(|answers| answers.map(|(_, speed)| speed));
        let mut pair = Pair { speeds, ..read_report(lines) };
        let may_have_datagrams = pair.transport.as_deref() == Some("rdma")
            && pair.path.as_ref().is_some_and(|path| !path.contains(&Protocol::Iwarp.to_string()));
        if self.tries_datagrams && may_have_datagrams && speeds.is_some() {
            // Datagrams that get no answer leave the pair on a connection.
            let (answers, lines) = self.run::<(i32, ())>(&hosts, Part::Greet);
            let is_datagrams = |path: String| path.ends_with(DATAGRAM_SUFFIX);
            pair.datagrams =
                Some(answers.len() == 2 && read_report(lines).path.is_some_and(is_datagrams));
        }
        pair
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
            [_, _, "shm" | "rdma" | "tcp", ..] if pair.transport.as_deref() == Some("tcp") => {}
            [_, _, transport @ ("shm" | "rdma" | "tcp"), ref path @ ..] => {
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
