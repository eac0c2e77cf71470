//! Starting a job, and the new job's way back to its parents.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use weft_pmi::{Spawn, SpawnCommand};

use super::own_launcher::OwnLaunchers;
use super::site::{SPREAD, are_apart, open_to_other_hosts, site_of};
use super::stream::LONGEST_MESSAGE;
use crate::comm::{Comm, Link};
use crate::datatype::Buffer;
use crate::info::Info;
use crate::process::{Context, Envelope, Pattern, Process, SendMode};
use crate::{Result, error};

/// Holds the [`Invitation`]. `mpirun` passes on no variable with this prefix, so a job that a
/// child launches does not take itself for a child too.
const INVITATION: &str = "PMI_WEFT_PARENT";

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
struct Invitation {
    /// Where the parents' leader waits for the contact of the children's.
    context: Context,
    site: u64,
    contact: Vec<u8>,
}

impl Invitation {
    fn text(&self) -> String {
        let numbers = [self.context.0, self.site]
            .into_iter()
            .chain(self.contact.iter().map(|&byte| byte.into()));
        numbers.map(|number| format!("{number:x}")).collect::<Vec<_>>().join(".")
    }

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| u64::from_str_radix(number, 16).ok());
        Some(Self {
            context: Context(numbers.next()??),
            site: numbers.next()??,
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
    let (process, site) = (comm.process(), site_of(comm)?);
    let mut job = Spawn::default();
    let prepare = || {
        let commands = commands()?.into_iter().map(Command::for_launcher);
        job.commands = commands.collect::<Result<_>>()?;
        Ok(site == SPREAD || may_leave_host(process, &job))
    };
    let apart = (comm.rank() == root).then(prepare).unwrap_or(Ok(false));
    open_to_other_hosts(comm, root, apart)?;

    comm.join(root, || {
        let context = process.new_context();
        let invitation =
            Invitation { context, site, contact: process.peers.contact(process.me())? };
        job.environment.push((INVITATION.into(), invitation.text().into()));
        let pattern = Pattern { context, source: None, tag: None };
        let by_launcher =
            process.launcher.client().filter(|pmi| pmi.can_spawn()).map(|mut pmi| pmi.spawn(&job));
        match by_launcher {
            Some(outcome) => outcome.map_err(|cause| error!(Spawn, "{cause}"))?,
            None => launchers.launch(process, &job, || {
                process.progress.with_engine(|engine| engine.probe(&pattern)).is_some()
            })?,
        }
        let mut contact = vec![0; LONGEST_MESSAGE];
        // SAFETY: `contact` is left alone until the receive has completed.
        let request =
            unsafe { process.messages.irecv(Buffer::from_bytes_mut(&mut contact), pattern) };
        let len = process.progress.block_on(process.requests.completion(request))?.bytes;
        Ok(Link::new(process.peers.meet(&contact[..len])?, &context.0.to_le_bytes()))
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
pub fn meet_parent(world: &Comm) -> Result<Option<Arc<Comm>>> {
    let process = world.process();
    // A program that a child starts by itself inherits the variable, but not the launcher.
    let Some(text) = std::env::var(INVITATION).ok().filter(|_| process.launcher.client().is_some())
    else {
        return Ok(None);
    };
    let Invitation { context, site, contact } = Invitation::parse(&text)
        .ok_or_else(|| error!(Spawn, "the variable {INVITATION} is damaged"))?;
    open_to_other_hosts(world, 0, Ok(are_apart(site_of(world)?, site)))?;
    let parent = world.join(0, || {
        let (parent, ours) = (process.peers.meet(&contact)?, process.peers.contact(process.me())?);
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
        process.progress.block_on(process.requests.completion(request))?;
        Ok(Link::new(parent, &context.0.to_le_bytes()))
    })?;
    parent.set_name(b"MPI_COMM_PARENT");
    Ok(Some(parent))
}
