//! Starting a job, and connecting it to its parents.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use weft_pmi::{Spawn, SpawnCommand};
use weft_transport::fingerprint;

use super::hosts::{SEVERAL_HOSTS, common_host, needs_network, open_to_other_hosts};
use super::own_launcher::OwnLaunchers;
use super::stream::MAX_MESSAGE;
use crate::comm::{Comm, RemoteLeader};
use crate::datatype::Buffer;
use crate::info::Info;
use crate::process::{Context, Envelope, Pattern, Process, SendMode};
use crate::{Result, error};

/// Holds the [`ParentInfo`]. `mpirun` passes on no variable with this prefix, so a job that a
/// child launches does not take itself for a child too.
const PARENT_VARIABLE: &str = "PMI_WEFT_PARENT";

/// One program of a spawned job.
pub struct Command {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub ranks: u32,
    /// The keys `wdir`, `path` and `host` are used.
    pub info: Info,
}

impl Command {
    fn for_launcher(self) -> Result<SpawnCommand> {
        let here = std::env::current_dir();
        let here =
            here.map_err(|cause| error!(Spawn, "cannot find the working directory: {cause}"))?;
        let hint = |key| self.info.get_bytes(key).map(OsStr::from_bytes);
        let folders = hint("path").into_iter().flat_map(std::env::split_paths);
        let found =
            folders.map(|folder| here.join(folder).join(&self.program)).find(|path| path.is_file());
        Ok(SpawnCommand {
            ranks: self.ranks,
            directory: hint("wdir").map_or_else(|| here.clone(), |wdir| here.join(wdir)).into(),
            hosts: hint("host").map(|hosts| hosts.to_string_lossy().into_owned()),
            program: found.map_or(self.program, OsString::from),
            arguments: self.arguments,
        })
    }
}

/// What a new job needs to find its parents.
struct ParentInfo {
    /// Where the parents' leader waits for the contact of the children's.
    context: Context,
    host: u64,
    contact: Vec<u8>,
}

impl ParentInfo {
    fn text(&self) -> String {
        let numbers = [self.context.0, self.host]
            .into_iter()
            .chain(self.contact.iter().map(|&byte| byte.into()));
        numbers.map(|number| format!("{number:x}")).collect::<Vec<_>>().join(".")
    }

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| u64::from_str_radix(number, 16).ok());
        Some(Self {
            context: Context(numbers.next()??),
            host: numbers.next()??,
            contact: numbers.map(|number| number?.try_into().ok()).collect::<Option<_>>()?,
        })
    }
}

/// `MPI_Comm_spawn_multiple`. Only `root` calls `commands`; an error from it fails the whole group.
pub fn spawn(
    comm: &Comm,
    root: usize,
    launchers: &OwnLaunchers,
    commands: impl FnOnce() -> Result<Vec<Command>>,
) -> Result<Arc<Comm>> {
    comm.require_intra()?;
    let (process, host) = (comm.process(), common_host(comm)?);
    let mut job = Spawn::default();
    let prepare = || {
        let commands = commands()?.into_iter().map(Command::for_launcher);
        job.commands = commands.collect::<Result<_>>()?;
        Ok(host == SEVERAL_HOSTS || may_leave_host(process, &job))
    };
    let is_needed = (comm.rank() == root).then(prepare).unwrap_or(Ok(false));
    open_to_other_hosts(comm, root, is_needed)?;

    // The job that Weft's launcher has started.
    let mut children = None;
    let joined = comm.join(root, || {
        let context = process.new_context();
        let parent = ParentInfo { context, host, contact: process.peers.contact(process.me())? };
        job.environment.push((PARENT_VARIABLE.into(), parent.text().into()));
        let pattern = Pattern { context, source: None, tag: None };
        let by_launcher =
            process.launcher.client().filter(|pmi| pmi.can_spawn()).map(|mut pmi| pmi.spawn(&job));
        match by_launcher {
            Some(outcome) => {
                let name = outcome.map_err(|cause| error!(Spawn, "{cause}"))?;
                await_children(
                    process,
                    *children.insert(fingerprint(&[name.as_bytes()])),
                    &pattern,
                )?
            }
            None => launchers.launch(process, &job, || {
                process.progress.with_engine(|engine| engine.probe(&pattern)).is_some()
            })?,
        }
        let mut contact = vec![0; MAX_MESSAGE];
        // SAFETY: `contact` is borrowed mutably for the whole receive.
        let received =
            unsafe { process.messages.recv(Buffer::from_bytes_mut(&mut contact), &pattern) };
        let len = received.into_result()?.bytes;
        Ok(RemoteLeader::new(process.peers.import(&contact[..len])?, &context.0.to_le_bytes()))
    });
    if let (Err(error), Some(children)) = (&joined, children) {
        let size = job.commands.iter().map(|command| command.ranks).sum();
        process.peers.kill_job(children, size, &format!("MPI_Comm_spawn failed: {error}"));
    }
    joined
}

/// Waits until the leader of `job` has sent its contact, which it will not do after a death there.
fn await_children(process: &Process, job: u64, pattern: &Pattern) -> Result<()> {
    process.progress.wait_for(|engine| match engine.probe(pattern) {
        Some(_) => Some(Ok(())),
        None if process.peers.has_deaths_in(job) => {
            Some(Err(error!(ProcFailed, "a rank of the new job has failed")))
        }
        None => None,
    })
}

/// The parents' contact leaves before the launcher has placed the children, so this is a forecast.
fn may_leave_host(process: &Process, job: &Spawn) -> bool {
    let system = rustix::system::uname();
    let is_here = |entry: &str| {
        let name = entry.split(':').next().unwrap_or(entry).trim();
        name == "localhost" || name.as_bytes() == system.nodename().to_bytes()
    };
    job.commands.iter().any(|command| match &command.hosts {
        Some(hosts) => !hosts.split(',').all(is_here),
        None => process
            .launcher
            .client()
            .is_some_and(|pmi| pmi.can_spawn() && !pmi.spawns_on_this_host()),
    })
}

/// The intercommunicator to the group that spawned this job, if one did. The parents wait for
/// this call, so it belongs at the start of MPI. Collective over `world`.
pub fn connect_to_parent(world: &Comm) -> Result<Option<Arc<Comm>>> {
    let process = world.process();
    // A program that a child starts by itself inherits the variable, but not the launcher.
    let Some(text) =
        std::env::var(PARENT_VARIABLE).ok().filter(|_| process.launcher.client().is_some())
    else {
        return Ok(None);
    };
    let ParentInfo { context, host, contact } = ParentInfo::parse(&text)
        .ok_or_else(|| error!(Spawn, "the variable {PARENT_VARIABLE} is damaged"))?;
    open_to_other_hosts(world, 0, Ok(needs_network(common_host(world)?, host)))?;
    let parent = world.join(0, || {
        let (parent, ours) =
            (process.peers.import(&contact)?, process.peers.contact(process.me())?);
        let envelope = Envelope { context, source: 0, tag: 0 };
        // SAFETY: `ours` lives until the send has completed.
        let request = unsafe {
            process.messages.isend(
                Buffer::from_bytes(&ours),
                parent.peer(),
                envelope,
                SendMode::Nonblocking,
            )
        };
        process.requests.wait_internal(request).into_result()?;
        Ok(RemoteLeader::new(parent, &context.0.to_le_bytes()))
    })?;
    parent.set_name(b"MPI_COMM_PARENT");
    Ok(Some(parent))
}
