//! Both ends of the doctor's jobs: the command that starts them, and what their ranks print.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;

use super::measure::{self, Speed};
use super::{Pair, Runner};
use crate::host;

/// Starts the line of a rank's answer, among whatever its libraries print.
const ANSWER: &str = "weft-doctor-answer ";
const MOST_MESSAGES: usize = 40;

/// Runs jobs through `weft run`.
pub struct Launcher {
    /// The `weft` program, at a path that every host has.
    pub program: PathBuf,
    /// For one job.
    pub seconds: u32,
}

/// What a rank does.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    Examine,
    Measure,
}

impl Part {
    /// The hidden option of `weft doctor` that names the part.
    fn flag(self) -> &'static str {
        match self {
            Self::Examine => "--examine-as-rank",
            Self::Measure => "--measure-as-rank",
        }
    }

    /// Returns the line to print. `library` is Weft's MPI library with the standard ABI.
    pub fn play(self, library: &Path) -> Result<String, String> {
        let answer = match self {
            Self::Examine => serde_json::to_string(&host::examine()),
            Self::Measure => serde_json::to_string(&measure::as_rank(library)?),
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
        command.args(matches!(part, Part::Measure).then_some("--report"));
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
        // Another host's words must not steer this terminal.
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines =
            stderr.lines().map(|line| line.replace(char::is_control, " ").trim().to_owned());
        (answers.collect(), lines.filter(|line| !line.is_empty()).collect())
    }
}

impl Runner for Launcher {
    fn examine(&self, host: &str) -> Result<host::Report, Vec<String>> {
        let (mut reports, mut messages) = self.run(&[host], Part::Examine);
        messages.truncate(MOST_MESSAGES);
        reports.pop().ok_or(messages)
    }

    fn measure(&self, hosts: [&str; 2]) -> Pair {
        let (mut answers, lines) = self.run::<(i32, Speed)>(&hosts, Part::Measure);
        answers.sort_by_key(|&(rank, _)| rank);
        let speeds =
            <[_; 2]>::try_from(answers).ok().map(|answers| answers.map(|(_, speed)| speed));
        Pair { speeds, ..read_report(lines) }
    }
}

/// Parts the table of `--report` from the job's messages.
fn read_report(lines: Vec<String>) -> Pair {
    let mut pair = Pair::default();
    for line in lines {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["from", "to", "transport", ..] | ["no", "rank", "reported", ..] => {}
            // A pair that lost RDMA on the way has both, and TCP is what it was left with.
            [_, _, "shm" | "rdma" | "tcp", ..] if pair.transport.as_deref() == Some("tcp") => {}
            [_, _, transport @ ("shm" | "rdma" | "tcp"), ref path @ ..] => {
                (pair.transport, pair.path) = (Some(transport.to_owned()), Some(path.join(" ")));
            }
            _ if pair.messages.len() < MOST_MESSAGES => pair.messages.push(line),
            _ => {}
        }
    }
    pair
}
