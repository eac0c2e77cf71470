use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

pub const WEFT: &str = env!("CARGO_BIN_EXE_weft");
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// What a script may use to behave as an MPI program does.
const PMI_FUNCTIONS: &str = r#"
tell() { echo "cmd=$*" >&"$PMI_FD"; }
ask() { tell "$@"; read -r -u "$PMI_FD" answer; }
init() { ask init pmi_version=1 pmi_subversion=1; }
"#;

/// The folder of the program that stands in for ssh.
pub fn stand_in() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools/bin")
}

/// `weft run` with `options`, which are split at spaces.
pub fn mpirun(options: &str) -> Command {
    let mut command = Command::new(WEFT);
    command.arg("run").args(options.split_whitespace()).env_remove("WEFT_REMOTE_SHELL");
    command.env("PATH", format!("{}:{}", stand_in().display(), std::env::var("PATH").unwrap()));
    // The tests may themselves be run in a batch job.
    for name in ["SLURM_JOB_ID", "SLURM_JOBID", "PBS_NODEFILE", "LSB_MCPU_HOSTS", "PE_HOSTFILE"] {
        command.env_remove(name);
    }
    command.env_remove("HYDRA_HOST_FILE").env_remove("I_MPI_HYDRA_HOST_FILE");
    command
}

/// A job whose ranks run `text` in bash.
pub fn script(options: &str, text: &str) -> Command {
    let mut command = mpirun(options);
    command.args(["bash", "-c", &format!("{PMI_FUNCTIONS}{text}")]);
    command
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if the launcher was killed.
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    /// The output of a job that must have succeeded in silence.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.text().lines().collect();
        lines.sort_unstable();
        lines
    }

    /// Checks for this status, and for a single message that holds all of `words`.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert_eq!(self.stderr.matches("error: ").count(), 1, "{}", self.stderr);
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{}", self.stderr);
    }
}

pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// A launcher that is killed if it outlasts the time limit or the test.
pub struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
    stderr: std::thread::JoinHandle<String>,
    finished: mpsc::Sender<()>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (finished, watchdog) = mpsc::channel();
        let pid = Pid::from_child(&child);
        std::thread::spawn(move || {
            if watchdog.recv_timeout(TIME_LIMIT).is_err() {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        });
        let stderr = child.stderr.take().unwrap();
        let stderr = std::thread::spawn(|| std::io::read_to_string(stderr).unwrap());
        Self { stdout: child.stdout.take().map(BufReader::new), child, stderr, finished }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn stdout(&mut self) -> &mut BufReader<ChildStdout> {
        self.stdout.as_mut().unwrap()
    }

    pub fn close_stdout(&mut self) {
        self.stdout = None;
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.stdout().read_line(&mut line).unwrap(), 0, "the output has ended");
        line.trim_end().to_owned()
    }

    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let mut stdout = Vec::new();
        if let Some(pipe) = &mut self.stdout {
            pipe.read_to_end(&mut stdout).unwrap();
        }
        let status = self.child.wait().unwrap().code();
        self.finished.send(()).expect("the job ran out of time");
        Outcome { status, stdout, stderr: self.stderr.join().unwrap() }
    }
}

pub fn send(pid: i32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// The letter for a process's state and its parent, unless it is dead.
pub fn process_state(pid: i32) -> Option<(char, i32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit(')').next()?.split_whitespace();
    let state = fields.next()?.chars().next().filter(|&state| state != 'Z')?;
    Some((state, fields.next()?.parse().ok()?))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIME_LIMIT / 2;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A folder on the file system of the `weft` program, so that it can be linked there.
pub fn scratch() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().canonicalize().unwrap();
    (folder, path)
}
