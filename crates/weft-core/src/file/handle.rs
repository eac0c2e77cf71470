//! An open file: opening, closing, and everything else that moves no data.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

use super::hints::{self, Buffering};
use super::mode::{Access, Direction, Mode};
use super::pointer::{SharedPointer, choose_counter};
use super::representation::Representation;
use super::storage::{Creation, Storage, delete};
use super::view::View;
use crate::collective::{Exchange, Team};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::info::Info;
use crate::mutex::lock;
use crate::process::{Status, Worker};
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

/// Collective methods take a `Result` where a rank's argument may have been refused. That rank
/// still takes part, because a file's errors return by default and the others would wait for ever.
pub struct File {
    pub(super) team: Arc<Team>,
    pub(super) storage: Storage,
    pub(super) mode: Mode,
    pub(super) shared: SharedPointer,
    /// The ranks in the order in which they become aggregators: one from each host, then another.
    pub(super) candidates: Vec<usize>,
    /// NFS clients keep stale pages and write whole ones back, except under a lock.
    pub(super) on_nfs: bool,
    /// Carries out large nonblocking transfers.
    pub(super) worker: Worker,
    name: PathBuf,
    state: Mutex<State>,
}

pub(super) struct State {
    pub view: Arc<View>,
    /// The individual file pointer, in etypes.
    pub position: u64,
    pub atomic: bool,
    pub buffering: Buffering,
    /// The outcome of a split collective that has begun.
    pub split: Option<(Direction, Status)>,
    access_style: Option<String>,
    sync_on_close: bool,
}

/// Fails on every rank unless each has a value and all are equal.
async fn same(exchange: &Exchange<'_>, name: &str, value: Result<u64>) -> Result<u64> {
    let own = *value.as_ref().unwrap_or(&0);
    let widen = |a: [u64; 2], b: [u64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
    let [least, most] = exchange.allreduce_value([own, own], widen).await?;
    exchange.agree(value).await?;
    if least != most {
        return Err(error!(NotSame, "{name} is not the same on every rank"));
    }
    Ok(own)
}

/// Runs `work` on rank 0, and gives everyone its outcome.
async fn on_first_rank(exchange: &Exchange<'_>, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let mut value = exchange.agree(if exchange.rank() == 0 { work() } else { Ok(0) }).await?;
    exchange.bcast_value(&mut value, 0).await?;
    Ok(value)
}

/// The order of [`File::candidates`], and the number of hosts.
fn spread_over_hosts(hosts: &[u64]) -> (Vec<usize>, usize) {
    let mut seen = HashMap::<u64, usize>::default();
    let mut turns: Vec<_> = (hosts.iter().enumerate())
        .map(|(rank, &host)| (*seen.entry(host).and_modify(|turn| *turn += 1).or_default(), rank))
        .collect();
    turns.sort_unstable();
    (turns.into_iter().map(|(_, rank)| rank).collect(), seen.len())
}

/// Rank 0 goes first, so that the file is made once and `MPI_MODE_EXCL` means what it says.
async fn open_in_turn(
    exchange: &Exchange<'_>,
    name: &Path,
    mode: Mode,
    info: &Info,
) -> Result<Storage> {
    let permissions = hints::permissions(info);
    let creation = match (mode.create, mode.exclusive) {
        (false, _) => Creation::Never,
        (true, false) => Creation::IfMissing { permissions },
        (true, true) => Creation::Always { permissions },
    };
    let first = (exchange.rank() == 0).then(|| Storage::open(name, mode.access, creation));
    let first = exchange.agree(first.transpose()).await?;
    // Creating again makes an NFS client ask the server, and not trust its memory of no such file.
    let again = if mode.create { Creation::IfMissing { permissions } } else { Creation::Never };
    exchange.agree(first.map_or_else(|| Storage::open(name, mode.access, again), Ok)).await
}

fn seek_from(origin: u64, offset: i64) -> Result<u64> {
    let position =
        origin.checked_add_signed(offset).filter(|&position| position <= i64::MAX as u64);
    position.ok_or_else(|| error!(Arg, "offset is {offset}, which from {origin} leaves the view"))
}

impl File {
    pub fn open(comm: &Comm, name: &Path, mode: Result<Mode>, info: &Info) -> Result<Self> {
        comm.require_intra()?;
        let team = comm.dup(&Info::default())?.shared_team();
        let (process, exchange) = (team.process(), team.begin());
        let file = process.block_on(async {
            let mode = mode.and_then(Mode::check);
            same(&exchange, "amode", mode.clone().map(Mode::number)).await?;
            let mode = mode?;
            let storage = open_in_turn(&exchange, name, mode, info).await?;
            let (candidates, hosts) =
                spread_over_hosts(&exchange.allgather_value(process.host_id()).await?);
            let position = match mode.append {
                true => on_first_rank(&exchange, || storage.size()).await?,
                false => 0,
            };
            let counter = choose_counter(&exchange, storage.path(), hosts).await?;
            let state = State {
                view: Arc::default(),
                position,
                atomic: false,
                buffering: Buffering::new(hosts),
                split: None,
                access_style: None,
                sync_on_close: !storage.is_local(),
            };
            Result::<Self>::Ok(Self {
                team: team.clone(),
                on_nfs: storage.is_on_nfs(),
                storage,
                mode,
                shared: SharedPointer::new(position, counter),
                candidates,
                worker: Worker::default(),
                name: name.into(),
                state: Mutex::new(state),
            })
        })?;
        file.set_info(info)?;
        Ok(file)
    }

    /// A file server may report a full disk only when the data reach it, so by default they are
    /// written through first. The file is closed even if this fails.
    pub fn close(&self) -> Result<()> {
        self.worker.finish();
        let syncs = self.state().sync_on_close && !self.mode.delete_on_close;
        let synced = if syncs { self.storage.sync() } else { Ok(()) };
        let closed = synced.and(self.storage.close()).and(self.require_no_split());
        self.collectively(async |exchange| {
            let closed = exchange.agree(closed).await;
            self.shared.remove_counter();
            let delete_here = self.mode.delete_on_close && exchange.rank() == 0;
            let deleted = if delete_here { delete(self.storage.path()) } else { Ok(()) };
            closed.and(exchange.agree(deleted).await)
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn collectively<T>(&self, work: impl AsyncFnOnce(&Exchange) -> T) -> T {
        self.team.process().block_on(work(&self.team.begin()))
    }

    pub(super) fn require_no_split(&self) -> Result<()> {
        match self.state().split {
            Some(_) => Err(error!(Io, "fh has a split collective call that has not been ended")),
            None => Ok(()),
        }
    }

    pub fn team(&self) -> &Team {
        &self.team
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn view(&self) -> Arc<View> {
        self.state().view.clone()
    }

    pub fn is_atomic(&self) -> bool {
        self.state().atomic
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.collectively(async |exchange| same(exchange, "flag", Ok(atomic.into())).await)?;
        self.state().atomic = atomic;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.worker.finish();
        let synced = self.storage.sync();
        self.collectively(async |exchange| exchange.agree(synced).await)?;
        self.revalidate()
    }

    /// Makes an NFS client forget what it has cached.
    fn revalidate(&self) -> Result<()> {
        let writable = self.mode.access != Access::ReadOnly;
        let direction = if writable { Direction::Write } else { Direction::Read };
        if self.on_nfs { self.storage.locked(direction, 0..1, || Ok(())) } else { Ok(()) }
    }

    pub fn size(&self) -> Result<u64> {
        if self.mode.access != Access::ReadOnly {
            self.revalidate()?;
        }
        self.storage.size()
    }

    pub(super) async fn agreed_size(&self, exchange: &Exchange<'_>) -> Result<u64> {
        on_first_rank(exchange, || self.size()).await
    }

    pub fn set_size(&self, size: Result<u64>) -> Result<()> {
        self.resize(size, Storage::set_size)
    }

    pub fn preallocate(&self, size: Result<u64>) -> Result<()> {
        self.resize(size, Storage::preallocate)
    }

    fn resize(&self, size: Result<u64>, change: fn(&Storage, u64) -> Result<()>) -> Result<()> {
        let allowed = self.mode.allow(Direction::Write).and(self.mode.allow_random_access());
        self.collectively(async |exchange| {
            let size = same(exchange, "size", allowed.and(size)).await?;
            let changed = if exchange.rank() == 0 { change(&self.storage, size) } else { Ok(()) };
            exchange.agree(changed).await
        })
    }

    /// The hints in use.
    pub fn info(&self) -> Info {
        let (state, mut info) = (self.state(), Info::default());
        state.buffering.describe(&mut info);
        info.set("filename", self.name.as_os_str().as_bytes());
        info.set("sync_on_close", state.sync_on_close.to_string());
        if let Some(style) = &state.access_style {
            info.set("access_style", style);
        }
        info
    }

    pub fn set_info(&self, info: &Info) -> Result<()> {
        let mut buffering = self.state().buffering;
        buffering.update(info, self.team.size());
        self.collectively(async |exchange| exchange.bcast_value(&mut buffering, 0).await)?;
        let mut state = self.state();
        state.buffering = buffering;
        state.sync_on_close = info.parse("sync_on_close").unwrap_or(state.sync_on_close);
        if let Some(style) = info.get("access_style") {
            self.storage.advise(hints::advice(style));
            state.access_style = Some(style.to_owned());
        }
        Ok(())
    }

    /// `arguments` are the displacement (`None` for `MPI_DISPLACEMENT_CURRENT`), the etype, the
    /// filetype and the representation.
    pub fn set_view(
        &self,
        arguments: Result<(Option<u64>, &Datatype, &Datatype, Representation)>,
        info: &Info,
    ) -> Result<()> {
        let view = self.collectively(async |exchange| {
            let current = match self.mode.sequential {
                true => self.view().byte_offset(self.shared.add_in_order(exchange, 0).await?),
                false => {
                    Err(error!(Arg, "disp is MPI_DISPLACEMENT_CURRENT, but fh is not sequential"))
                }
            };
            let writable = self.mode.access != Access::ReadOnly;
            let view = self.require_no_split().and(arguments).and_then(
                |(displacement, etype, filetype, representation)| {
                    View::new(
                        displacement.map_or(current, Ok)?,
                        etype,
                        filetype,
                        representation,
                        writable,
                    )
                },
            );
            exchange.agree(view).await
        })?;
        self.shared.set(0);
        {
            let mut state = self.state();
            (state.view, state.position) = (Arc::new(view), 0);
        }
        self.set_info(info)
    }

    /// The offset in the file of the view's etype numbered `etype`.
    pub fn byte_offset(&self, etype: u64) -> Result<u64> {
        self.view().byte_offset(etype)
    }

    pub fn position(&self) -> Result<u64> {
        self.mode.allow_random_access()?;
        Ok(self.state().position)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.mode.allow_random_access()?;
        let mut state = self.state();
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => state.position,
            Whence::End => state.view.end_of_file(self.size()?),
        };
        state.position = seek_from(origin, offset)?;
        Ok(())
    }

    pub fn shared_position(&self) -> Result<u64> {
        self.shared.fetch_add(0)
    }

    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let whence = self.mode.allow_random_access().and(whence);
        self.collectively(async |exchange| {
            same(exchange, "whence", whence.clone().map(|whence| whence as u64)).await?;
            let origin = match whence? {
                Whence::Start => 0,
                Whence::Current => self.shared.add_in_order(exchange, 0).await?,
                Whence::End => self.view().end_of_file(self.agreed_size(exchange).await?),
            };
            self.shared.set(same(exchange, "offset", seek_from(origin, offset)).await?);
            Ok(())
        })
    }
}
