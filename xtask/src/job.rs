//! Commands with a time limit, described as data so that they can run here or in the lab.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// What `timeout` exits with when the limit was reached.
const TIMED_OUT: i32 = 124;
/// How many lines from the end of each output stream a failure shows.
const LINES_SHOWN: usize = 40;

#[derive(Clone)]
pub struct Job {
    env: Vec<String>,
    words: Vec<String>,
    limit_seconds: u64,
    /// By default an empty one, which is removed afterwards.
    folder: Option<String>,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Job {
        Job { env: Vec::new(), words: Vec::new(), limit_seconds: 1800, folder: None }.arg(program)
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Job {
        self.words.push(word.as_ref().to_string_lossy().into_owned());
        self
    }

    pub fn args(self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Job {
        words.into_iter().fold(self, Job::arg)
    }

    /// Has another command run this one.
    pub fn through(mut self, wrapper: Job) -> Job {
        self.words.splice(..0, wrapper.words);
        self.assign(wrapper.env)
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Job {
        self.assign([format!("{name}={}", value.as_ref().to_string_lossy())])
    }

    /// Adds variables written as `NAME=VALUE`.
    pub fn assign(mut self, assignments: impl IntoIterator<Item: AsRef<str>>) -> Job {
        self.env.extend(assignments.into_iter().map(|text| text.as_ref().to_owned()));
        self
    }

    pub fn in_folder(mut self, folder: &Path) -> Job {
        self.folder = Some(folder.display().to_string());
        self
    }

    pub fn limit(mut self, seconds: u64) -> Job {
        self.limit_seconds = seconds;
        self
    }

    pub fn limit_seconds(&self) -> u64 {
        self.limit_seconds
    }

    /// `timeout` ends the job's whole process group, and does so even if xtask has been killed.
    fn command_line(&self) -> Vec<String> {
        let limit = self.limit_seconds.to_string();
        let mut line = ["timeout", "-k", "5", &limit, "env"].map(String::from).to_vec();
        line.extend(self.folder.iter().map(|folder| format!("--chdir={folder}")));
        line.extend(self.env.iter().chain(&self.words).cloned());
        line
    }

    /// The job and its time limit, as one line for a shell.
    pub fn shell_line(&self) -> String {
        quote_all(&self.command_line())
    }

    pub fn run(&self) -> Result<Outcome> {
        let empty_folder = tempfile::tempdir()?;
        // Files and not pipes: a process that the job left behind cannot keep us waiting.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let line = self.command_line();
        let start = Instant::now();
        let status = Command::new(&line[0])
            .args(&line[1..])
            .current_dir(&empty_folder)
            // `cargo run` points this at its own folders, which a user's programs would not see.
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .status()
            .with_context(|| format!("cannot start `{self}`"))?;
        Ok(Outcome {
            status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            elapsed: start.elapsed(),
            stdout: text_of(stdout)?,
            stderr: text_of(stderr)?,
        })
    }

    /// Runs a job that has to succeed, and gives its standard output.
    pub fn output(&self) -> Result<String> {
        let outcome = self.run()?;
        ensure!(outcome.status == 0, "`{self}`: {outcome}");
        Ok(outcome.stdout)
    }
}

impl fmt::Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // A quoted assignment is no assignment to a shell.
        out.write_str(if self.env.is_empty() { "" } else { "env " })?;
        out.write_str(&quote_all(&[self.env.as_slice(), &self.words].concat()))
    }
}

#[derive(Default)]
pub struct Outcome {
    /// The exit status as a shell gives it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    pub fn timed_out(&self) -> bool {
        self.status == TIMED_OUT
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.timed_out() {
            write!(out, "timed out after {} s", self.elapsed.as_secs())?;
        } else {
            write!(out, "exit status {}", self.status)?;
        }
        for (stream, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let skipped = text.lines().count().saturating_sub(LINES_SHOWN);
            text.lines().skip(skipped).try_for_each(|line| write!(out, "\n{stream}| {line}"))?;
        }
        Ok(())
    }
}

/// The cargo that is running us.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(crate::places::root());
    command
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn quote_all(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).expect("no argument holds a NUL")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_line_keeps_awkward_words_whole() {
        let job = Job::new("printf").args(["[%s]", "it's", "", "$HOME *"]);
        let printed = Job::new("sh").arg("-c").arg(job.shell_line()).output().unwrap();
        assert_eq!(printed, "[it's][][$HOME *]");
    }

    #[test]
    fn a_job_past_its_limit_is_ended() {
        assert!(Job::new("sleep").arg("60").limit(1).run().unwrap().timed_out());
    }
}
