//! Starts the processes of a [`Start`] command.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes};
use weft_limits::Affinity;
use weft_pmi::printable;

use super::library::provide_library;
use crate::environment::comes_with_login;
use crate::install::Install;
use crate::redirect::Environment;
use crate::slingshot;
use crate::system::follow_parent;
use crate::wire::{ForwardedEnv, Invocation, RankId, Start, StartFailure, Variables};

/// A program that has been found on this host, with the environment that it gets.
pub(super) struct Prepared<'a> {
    invocation: &'a Invocation,
    pub path: PathBuf,
    environment: Environment,
}

/// A rank's position and binding on this host.
pub(super) struct LocalRank<'a> {
    pub id: RankId,
    pub local_rank: usize,
    pub local_size: usize,
    /// None if it is unbound.
    pub cpus: &'a [usize],
}

impl LocalRank<'_> {
    /// Wrapper scripts read these, under the names of the MPI that they were written for.
    fn variables(&self, size: usize) -> impl Iterator<Item = (&'static str, String)> {
        let names: [(&[&str], usize); 4] = [
            (&["PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK"], self.id.rank as usize),
            (&["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"], size),
            (
                &[
                    "MPI_LOCALRANKID",
                    "OMPI_COMM_WORLD_LOCAL_RANK",
                    "OMPI_COMM_WORLD_NODE_RANK",
                    "MV2_COMM_WORLD_LOCAL_RANK",
                ],
                self.local_rank,
            ),
            (
                &["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"],
                self.local_size,
            ),
        ];
        names
            .into_iter()
            .flat_map(|(names, value)| names.iter().map(move |&name| (name, value.to_string())))
    }
}

/// A new rank, and the agent's ends of its channels.
pub(super) struct Launched {
    pub pid: Pid,
    pub pmi: OwnedFd,
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

impl<'a> Prepared<'a> {
    pub fn new(
        start: &Start,
        invocation: &'a Invocation,
        install: &Install,
        interface: Option<&str>,
    ) -> Result<Self, StartFailure> {
        let directory = Path::new(&invocation.directory);
        if let Err(errno) = rustix::fs::access(directory.join("."), Access::EXEC_OK) {
            let reason = format!(
                "cannot enter the directory {}: {errno}",
                printable(&directory.to_string_lossy())
            );
            return Err(StartFailure { status: 1, reason });
        }
        let mut environment: Environment = std::env::vars_os().collect();
        let inherited =
            |all: &Variables| if invocation.inherits { all.clone() } else { Vec::new() };
        match &start.environment {
            ForwardedEnv::Here => {
                environment.retain(|name, _| invocation.inherits || comes_with_login(name))
            }
            ForwardedEnv::Replacing(variables) => environment.extend(inherited(variables)),
            ForwardedEnv::AfterSrun(variables) => {
                environment.retain(|name, _| !describes_step(name));
                environment = inherited(variables).into_iter().chain(environment).collect();
            }
        }
        // These would describe the place of mpirun in some outer job.
        let outer: [&[u8]; 4] = [b"PMI_", b"PMIX_RANK", b"PMIX_NAMESPACE", b"PMIX_SERVER_"];
        environment.retain(|name, _| !outer.iter().any(|start| name.as_bytes().starts_with(start)));
        environment.insert("PWD".into(), invocation.directory.clone());
        environment.extend(interface.map(|name| ("WEFT_TCP_INTERFACE".into(), name.into())));
        environment.extend(invocation.environment.iter().cloned());
        if matches!(start.environment, ForwardedEnv::AfterSrun(_)) {
            environment.extend(slingshot::credentials());
        }
        let Some(path) = find(&invocation.name, directory, environment.get(OsStr::new("PATH")))
        else {
            return Err(cannot_run(invocation, 127, "there is no such program"));
        };
        provide_library(&path, install, &mut environment)
            .map_err(|reason| cannot_run(invocation, 126, &reason))?;
        Ok(Self { invocation, path, environment })
    }

    pub fn launch(&self, start: &Start, local: &LocalRank) -> Result<Launched, StartFailure> {
        self.try_launch(start, local).map_err(|error| {
            let reason = match error.raw_os_error() {
                Some(libc::EMFILE) => format!(
                    "{} ranks need about {} open files{}",
                    local.local_size,
                    4 * local.local_size + 20,
                    weft_limits::advice(&error),
                ),
                Some(libc::ENOENT) => {
                    "the interpreter or loader that it names is missing".to_owned()
                }
                _ => weft_limits::explain(&error),
            };
            cannot_run(self.invocation, 126, &reason)
        })
    }

    fn try_launch(&self, start: &Start, local: &LocalRank) -> io::Result<Launched> {
        let LocalRank { id, cpus, .. } = *local;
        let (pmi, rank_pmi) = UnixStream::pair()?;
        let pipe = || io::pipe().map(|(read, write)| (OwnedFd::from(read), OwnedFd::from(write)));
        let terminal = start.stdout_is_terminal.then(open_terminal).and_then(Result::ok);
        let (stdout, rank_stdout) = terminal.map_or_else(pipe, Ok)?;
        let (stderr, mut rank_stderr) = pipe()?;
        if start.merges_output {
            rank_stderr = rank_stdout.try_clone()?;
        }

        let mut command = Command::new(&self.path);
        command
            .arg0(&self.invocation.name)
            .args(&self.invocation.arguments)
            .current_dir(&self.invocation.directory)
            .env_clear()
            .envs(&self.environment)
            .env("PMI_FD", rank_pmi.as_raw_fd().to_string())
            .envs(local.variables(start.info.layout.size() as usize))
            .stdin(if start.reader == Some(id.rank) { Stdio::piped() } else { Stdio::null() })
            .stdout(rank_stdout)
            .stderr(rank_stderr)
            // A signal for the rank then also reaches the program inside a wrapper script.
            .process_group(0);
        let mask = Affinity::of(cpus);
        let (agent, pmi_fd, bound) =
            (rustix::process::getpid(), rank_pmi.as_raw_fd(), !cpus.is_empty());
        // SAFETY: the closure only makes system calls, so it takes no lock and allocates nothing
        // after the fork. `rank_pmi`, which it borrows by number, is open until after `spawn`.
        unsafe {
            command.pre_exec(move || {
                rustix::io::fcntl_setfd(BorrowedFd::borrow_raw(pmi_fd), FdFlags::empty())?;
                if bound {
                    // Binding only helps speed, so a sandbox that forbids it does not stop the job.
                    let _ = mask.apply();
                }
                follow_parent(agent, Signal::KILL)
            });
        }
        let mut child = command.spawn()?;
        let stdin = child.stdin.take().map(OwnedFd::from);
        Ok(Launched { pid: Pid::from_child(&child), pmi: pmi.into(), stdin, stdout, stderr })
    }
}

/// Whether `srun` has set this for the agent's step of one task, where a rank expects what holds for
/// the batch job. Slurm's facts about the host are right for both.
fn describes_step(name: &OsStr) -> bool {
    let Some(name) = name.as_bytes().strip_prefix(b"SLURM_") else { return false };
    !(name.ends_with(b"_ON_NODE") || name.starts_with(b"TOPOLOGY_"))
}

fn cannot_run(invocation: &Invocation, status: u8, why: &str) -> StartFailure {
    StartFailure {
        status,
        reason: format!("cannot run {}: {why}", printable(&invocation.name.to_string_lossy())),
    }
}

/// Searches as a shell does, and then the working directory, because `mpirun a.out` is customary.
fn find(name: &OsStr, directory: &Path, search_path: Option<&OsString>) -> Option<PathBuf> {
    let search_path = search_path.map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str);
    let runnable =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    let folders = std::env::split_paths(search_path).filter(|_| !name.as_bytes().contains(&b'/'));
    let on_path = folders.map(|folder| directory.join(folder).join(name)).find(runnable);
    on_path.or_else(|| Some(directory.join(name)).filter(|path| path.exists()))
}

/// A pseudo-terminal that changes no byte. On one, a program buffers its output by lines, as it
/// would if it ran on the user's terminal directly.
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
