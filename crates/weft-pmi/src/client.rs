//! A rank's connection to its launcher, whichever protocol that offers.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::FileType;
use rustix::process::Pid;
use weft_diagnostic::Warning;

use crate::channel::{Channel, Scope};
use crate::contacts::Contacts;
use crate::directory::{Directory, MAX_RANKS_COLLECTED};
use crate::error::PmiError;
use crate::layout::Layout;
use crate::line::escape;
use crate::pmi1::Extensions;
use crate::printable::{printable, printable_message};
use crate::rank_info::RankInfo;
use crate::spawn::Spawn;
use crate::watch::{self, Announcement, Watch};
use crate::watchdog::Watchdog;
use crate::{ancestry, environment, pmi1, pmix, slurm};

const ANNOUNCEMENT_KEY: &str = "weft-monitor";

/// A rank's connection to its launcher.
#[derive(Debug)]
pub struct Client {
    channel: Channel,
    rank_info: RankInfo,
    /// `None` once the rank has finalized.
    directory: Option<Directory>,
    warned: BTreeSet<Warning>,
    watchdog: Option<Watchdog>,
    is_detached: bool,
}

impl Client {
    /// Connects to the launcher that started this process. `None` if there is none.
    pub fn from_env() -> Result<Option<Client>, PmiError> {
        if let Some(socket) = environment::inherited_socket()? {
            let (rank, size) = (environment::number("PMI_RANK")?, environment::number("PMI_SIZE")?);
            if rank >= size {
                return Err(PmiError::Variable { name: "PMI_RANK", value: rank.to_string() });
            }
            let mut client = Self::over(socket, rank, size)?;
            if size > 1 && environment::is_from_srun() {
                client.start_watchdog();
            }
            return Ok(Some(client));
        }
        if !environment::is_set("PMIX_RANK") {
            return environment::refuse_false_singleton().map(|()| None);
        }
        match pmix::Session::open() {
            Ok((session, rank_info)) => {
                Ok(Some(Self::new(Channel::Pmix(Box::new(session)), rank_info)))
            }
            Err(_) if environment::is_only_task() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Connects to the launcher at the other end of `socket`.
    pub fn over(socket: UnixStream, rank: u32, size: u32) -> Result<Client, PmiError> {
        let (session, rank_info) = pmi1::Session::open(socket, rank, size)?;
        Ok(Self::new(Channel::Pmi1(session), rank_info))
    }

    fn new(channel: Channel, rank_info: RankInfo) -> Self {
        let directory = Some(Directory::default());
        Self {
            channel,
            rank_info,
            directory,
            warned: BTreeSet::new(),
            watchdog: None,
            is_detached: false,
        }
    }

    fn start_watchdog(&mut self) {
        let Channel::Pmi1(session @ pmi1::Session { extensions: None, .. }) = &self.channel else {
            return;
        };
        match Watchdog::start(session.socket(), &self.who()) {
            Ok(watchdog) => self.watchdog = Some(watchdog),
            // Every rank is likely to meet the same, and nothing here merges their warnings.
            Err(error) if self.rank() == 0 => {
                self.warn(&Warning::NoCrashMonitor { error: weft_limits::explain(&error) })
            }
            Err(_) => {}
        }
    }

    fn disarm_watchdog(&mut self) {
        self.watchdog.take().into_iter().for_each(Watchdog::disarm);
    }

    pub fn rank(&self) -> u32 {
        self.rank_info.rank
    }

    pub fn size(&self) -> u32 {
        self.rank_info.size
    }

    /// Which of the job's programs this rank runs.
    pub fn appnum(&self) -> Option<u32> {
        self.rank_info.appnum
    }

    pub fn universe_size(&self) -> Option<u32> {
        self.rank_info.universe_size
    }

    pub fn job_name(&self) -> &str {
        &self.rank_info.job_name
    }

    /// How many ranks the launcher put on this host, if it says.
    pub fn local_ranks(&self) -> Option<u32> {
        self.rank_info.local_ranks
    }

    /// Where the launcher put every rank, if it says. All ranks get the same answer, under PMIx
    /// only after [`Self::publish_contact`].
    pub fn layout(&self) -> Option<&Arc<Layout>> {
        self.rank_info.layout.as_ref()
    }

    /// Publishes what lets others reach this rank, and is a fence. Returns the contacts that the
    /// launcher has sent unasked.
    pub fn publish_contact(&mut self, contact: &[u8]) -> Result<Vec<Contacts>, PmiError> {
        let directory = self.directory.get_or_insert_default();
        directory.publish(&mut self.channel, &mut self.rank_info, contact)
    }

    /// The contact of `rank`, usually with the others of its host. It may wait for other hosts.
    pub fn look_up_contacts(&mut self, rank: u32) -> Result<Contacts, PmiError> {
        match &mut self.directory {
            Some(directory) => directory.look_up(&mut self.channel, &self.rank_info, rank),
            None => Err(PmiError::Refused("this rank has finalized".to_owned())),
        }
    }

    /// Leaves deaths and fences to the monitors. Slurm ends a step in which a PMIx client dies, so
    /// under PMIx the rank finalizes now.
    pub fn detach(&mut self) -> Result<(), PmiError> {
        self.disarm_watchdog();
        self.is_detached = true;
        if let (Channel::Pmix(_), Some(directory)) = (&self.channel, &mut self.directory) {
            directory.keep_all(&mut self.channel, &self.rank_info)?;
        }
        if let Channel::Pmix(session) = &self.channel { session.finalize() } else { Ok(()) }
    }

    /// Waits until every rank of the job has called this, unless this one has detached.
    pub fn fence(&mut self) -> Result<(), PmiError> {
        if self.is_detached {
            return Ok(());
        }
        // Slurm runs a PMIx fence with no data on a tree. With fewer hosts than its `TreeWidth`, each
        // host is a root, and waits for no other. A fence that collects runs on a ring.
        let RankInfo { size, local_ranks, .. } = self.rank_info;
        let is_spread_by_slurm = environment::is_set("SLURM_STEP_ID") && local_ranks != Some(size);
        self.channel.fence(is_spread_by_slurm && size <= MAX_RANKS_COLLECTED)
    }

    /// Tells the launcher that this rank's exit will be an orderly one.
    pub fn finalize(&mut self) -> Result<(), PmiError> {
        self.disarm_watchdog();
        self.directory = None;
        match &mut self.channel {
            Channel::Pmi1(session) => session.finalize(),
            Channel::Pmix(_) if self.is_detached => Ok(()),
            Channel::Pmix(session) => session.finalize(),
        }
    }

    /// Asks the launcher to end the job with the exit status `code`. The caller should then exit.
    /// An empty `message` stands for a plain `MPI_Abort`.
    pub fn abort(&mut self, code: i32, message: &str) {
        self.disarm_watchdog();
        let request = format!("cmd=abort exitcode={code}");
        if self.send_extension(&format!("{request} message={}", escape(message))) {
            return;
        }
        print_line(&match message {
            "" => format!("error: {} called MPI_Abort with code {code}", self.who()),
            _ => format!("error: {}: {message}", self.who()),
        });
        await_reader_of_stderr();
        match &mut self.channel {
            Channel::Pmi1(session) => drop(session.send(&request, &[])),
            Channel::Pmix(_) if self.is_detached => {}
            Channel::Pmix(session) => session.abort(code),
        }
    }

    /// Shows the user a warning, once. Weft's launcher merges it with those of the other ranks.
    pub fn warn(&mut self, warning: &Warning) {
        let json = serde_json::to_string(warning).expect("a warning is plain data");
        if self.warned.insert(warning.clone())
            && !self.send_extension(&format!("cmd=weft_warn warning={}", escape(json)))
        {
            print_line(&format!("warning: {}", warning.explain(&self.who())));
        }
    }

    /// Such as `rank 5 on node1`.
    pub fn who(&self) -> String {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        format!("rank {} on {}", self.rank(), printable(&host))
    }

    /// Whether the job was started with `mpirun --report`.
    pub fn wants_report(&self) -> bool {
        self.extensions().is_some_and(|extensions| extensions.wants_report)
    }

    /// Whether Weft's launcher lets the job go on after a death.
    pub fn is_fault_tolerant(&self) -> bool {
        self.extensions().is_some_and(|extensions| extensions.is_fault_tolerant)
    }

    /// Tells `mpirun --report` how this rank reached another.
    pub fn report_path(&mut self, peer_rank: u32, transport: &str, detail: &str) {
        let (transport, detail) = (escape(transport), escape(detail));
        self.send_extension(&format!(
            "cmd=weft_path peer={peer_rank} transport={transport} detail={detail}"
        ));
    }

    /// Opens the channel on which Weft's launcher asks what this rank is doing.
    pub fn open_watch(&mut self) -> Option<Watch> {
        let extensions = self.extensions()?;
        let (watch, launcher_ends) =
            Watch::new(extensions.wants_report, extensions.wants_trace).ok()?;
        let launcher_ends: Vec<_> = launcher_ends.iter().map(AsFd::as_fd).collect();
        self.pmi1().ok()?.send_extension("cmd=weft_watch", &launcher_ends).then_some(watch)
    }

    /// For rank 0 under another launcher, before [`Self::publish_contact`].
    pub fn announce(&mut self, monitor: Option<&Announcement>) -> Result<(), PmiError> {
        let value = postcard::to_stdvec(&monitor).expect("an announcement is plain data");
        self.channel.put(ANNOUNCEMENT_KEY, &value, Scope::Job)
    }

    /// For the other ranks, after it.
    pub fn announcement(&mut self) -> Option<Announcement> {
        watch::decode(&self.channel.get(0, ANNOUNCEMENT_KEY).ok()?)?
    }

    /// Whether the launcher is not Weft's. The job may then go on after all ranks of a host have
    /// died: Slurm ends a step for a death only while the host has other tasks left, and the others
    /// wait for a silent host for ever.
    pub fn is_foreign(&self) -> bool {
        self.extensions().is_none()
    }

    /// Whether the job has been told to end from outside, so that its ranks may be checkpointing.
    pub fn is_grace_period(&mut self) -> bool {
        match self.extensions() {
            Some(_) => self.pmi1().is_ok_and(pmi1::Session::is_grace_period),
            None => environment::is_set("SLURM_STEP_ID") && slurm::is_ending(),
        }
    }

    /// The launcher's process on this host, from which all its ranks descend.
    pub fn launcher_pid(&self) -> Option<Pid> {
        match &self.channel {
            Channel::Pmi1(session) => ancestry::peer_pid(session.socket()),
            Channel::Pmix(_) => ancestry::origin_of("PMIX_NAMESPACE"),
        }
    }

    /// Whether the launcher takes [`Client::spawn`].
    pub fn can_spawn(&self) -> bool {
        self.extensions().is_some()
    }

    /// Whether a job that is spawned without naming hosts is sure to be on this one.
    pub fn spawns_on_this_host(&self) -> bool {
        self.extensions().is_some_and(|extensions| extensions.stays_on_one_host)
    }

    /// Starts a new job, and waits until all its processes exist. Returns its name.
    pub fn spawn(&mut self, spawn: &Spawn) -> Result<String, PmiError> {
        if !self.can_spawn() {
            return Err(PmiError::Refused("the launcher is not Weft's".to_owned()));
        }
        self.pmi1()?.spawn(spawn)
    }

    /// Enters a name in the launcher's table. False if it refuses, as it does for a name in use.
    pub fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<bool, PmiError> {
        self.pmi1()?.publish(service, port)
    }

    /// False if the name is not in the table.
    pub fn unpublish(&mut self, service: &[u8]) -> Result<bool, PmiError> {
        self.pmi1()?.unpublish(service)
    }

    pub fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>, PmiError> {
        self.pmi1()?.lookup(service)
    }

    fn pmi1(&mut self) -> Result<&mut pmi1::Session, PmiError> {
        match &mut self.channel {
            Channel::Pmi1(session) => Ok(session),
            Channel::Pmix(_) => Err(PmiError::Refused(
                "under PMIx, names need a directory: set WEFT_NAME_DIRECTORY".to_owned(),
            )),
        }
    }

    fn extensions(&self) -> Option<Extensions> {
        match &self.channel {
            Channel::Pmi1(session) => session.extensions,
            Channel::Pmix(_) => None,
        }
    }

    fn send_extension(&mut self, request: &str) -> bool {
        self.pmi1().is_ok_and(|session| session.send_extension(request, &[]))
    }
}

/// Hydra drops the output that it has not read when it gets an abort. So this waits, for a second
/// at most, until the pipe is empty.
fn await_reader_of_stderr() {
    let is_pipe = rustix::fs::fstat(io::stderr())
        .is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Fifo);
    let is_unread =
        |_: &u32| is_pipe && matches!(rustix::io::ioctl_fionread(io::stderr()), Ok(1..));
    (0..1000).take_while(is_unread).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
}

/// One write, so that the lines of several ranks do not mix.
fn print_line(text: &str) {
    let _ = io::stderr().write_all((printable_message(text) + "\n").as_bytes());
}
