//! What a process tells its launcher, or the terminal if it has none.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{PTracer, getppid, set_ptracer};
use weft_pmi::{Client, PmiError, printable_message};
use weft_transport::{Path, Warning};

use crate::mutex::lock;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

pub struct Launcher {
    client: Option<Mutex<Client>>,
    /// This rank and its host, if each rank reports its warnings under its own name.
    signature: Option<String>,
    is_grace_period: AtomicBool,
    /// The warnings that this process has printed itself.
    printed: Mutex<BTreeSet<Warning>>,
    /// Ends the job once [`Client::detach`] has left that to the monitors.
    end_job: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Launcher {
    pub(super) fn new(client: Option<Client>, merges_warnings: bool) -> Self {
        if client.is_some() {
            buffer_stdout_by_lines();
        }
        let signature = client.as_ref().filter(|_| !merges_warnings).map(Client::who);
        Self {
            client: client.map(Mutex::new),
            signature,
            is_grace_period: AtomicBool::new(false),
            printed: Mutex::default(),
            end_job: OnceLock::new(),
        }
    }

    /// Do not send or wait while holding it.
    pub fn client(&self) -> Option<MutexGuard<'_, Client>> {
        self.client.as_ref().map(lock)
    }

    /// The client, unless another thread is in a long call such as a fence.
    fn free_client(&self) -> Option<MutexGuard<'_, Client>> {
        let client = self.client.as_ref()?;
        (0..20).find_map(|_| {
            client.try_lock().map_err(|_| std::thread::sleep(Duration::from_millis(1))).ok()
        })
    }

    /// Under Yama only ancestors may read a process's memory. This admits the launcher's descendants
    /// too, which the other ranks of the host are, and the agent's reader of stacks.
    /// Without Yama the call fails, and is not needed.
    pub(super) fn admit_other_ranks(&self) {
        if let Some(pid) = self.client().and_then(|client| client.launcher_pid()).or_else(getppid) {
            let _ = set_ptracer(PTracer::ProcessID(pid));
        }
    }

    pub(super) fn is_grace_period(&self) -> bool {
        let is_known = self.is_grace_period.load(Relaxed);
        let answer =
            is_known || self.free_client().is_some_and(|mut client| client.is_grace_period());
        self.is_grace_period.store(answer, Relaxed);
        answer
    }

    pub(super) fn detach(
        &self,
        end_job: impl Fn() + Send + Sync + 'static,
    ) -> Result<(), PmiError> {
        self.end_job.get_or_init(|| Box::new(end_job));
        self.client().map_or(Ok(()), |mut client| client.detach())
    }

    /// Returns once every rank of the job has called this.
    pub(super) fn finalize(&self, paths: impl Iterator<Item = Path>) -> Result<(), PmiError> {
        let Some(mut client) = self.client() else { return Ok(()) };
        if client.wants_report() {
            let job_size = client.size();
            for path in paths.filter(|path| path.peer.0 < job_size) {
                client.report_path(path.peer.0, path.transport, &path.detail);
            }
        }
        client.fence()?;
        client.finalize()
    }

    pub fn warn(&self, warning: &Warning) {
        let unmerged = self.signature.as_ref().map(|who| warning.unmerged(who));
        let warning = unmerged.as_ref().unwrap_or(warning);
        match self.free_client() {
            Some(mut client) => client.warn(warning),
            None if !lock(&self.printed).insert(warning.clone()) => {}
            None => print("warning", &warning.explain("this rank").to_string()),
        }
    }

    /// Ends the whole job. An empty `message` stands for a plain `MPI_Abort`.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        flush_stdout();
        match self.free_client() {
            Some(mut client) => client.abort(code, message),
            None if message.is_empty() => {
                print("error", &format!("MPI_Abort was called with code {code}"))
            }
            None => print("error", message),
        }
        self.end_job.get().into_iter().for_each(|end_job| end_job());
        exit(code)
    }
}

pub(super) fn exit(code: i32) -> ! {
    // An exit status has eight bits, and a failure must not look like success.
    let status = if code != 0 && code & 0xff == 0 { 1 } else { code };
    // SAFETY: `_exit` touches no memory of the process. Exit handlers are skipped, since they may call MPI.
    unsafe { libc::_exit(status) }
}

/// What the program has printed is often the only clue to why it gave up. Flushing every stream
/// would wait for a thread that is blocked reading standard input. And this one gets only 2 s, since
/// in an outage its reader may never come back.
pub(super) fn flush_stdout() {
    for _ in 0..200 {
        let output = std::io::stdout();
        let interest = &mut [PollFd::new(&output, PollFlags::OUT)];
        let is_full = rustix::event::poll(interest, Some(&Timespec::default())) == Ok(0);
        // SAFETY: `stdout` is C's own stream, and is unlocked only after it has been locked.
        unsafe {
            if !is_full && ftrylockfile(stdout) == 0 {
                libc::fflush(stdout);
                return funlockfile(stdout);
            }
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A launcher gives a rank a pipe, which C buffers by the block. Progress lines would come late, and
/// a rank that is killed would take its last ones with it.
fn buffer_stdout_by_lines() {
    // SAFETY: `stdout` is C's own stream.
    let size = unsafe { __fbufsize(stdout) };
    // The program's own choice shows in the size: one byte if it wants none, or more than C takes.
    if size != 1 && size <= libc::BUFSIZ as usize {
        // SAFETY: the same, and with no buffer given this only sets the mode.
        unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    }
}

/// One write, so that the lines of several ranks do not mix.
pub(super) fn print(level: &str, text: &str) {
    let _ =
        std::io::stderr().write_all(format!("{level}: {}\n", printable_message(text)).as_bytes());
}
