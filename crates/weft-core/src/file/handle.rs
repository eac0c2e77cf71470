//! An open file: opening, closing, and everything else that moves no data.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::aggregators::Aggregators;
use super::coherence::Coherence;
use super::coordinator::Coordinator;
use super::hints::{self, Buffering, StrictHints};
use super::lock_table::LockTable;
use super::lustre::Striping;
use super::mode::{Access, Direction, Mode};
use super::opening::{open_collectively, reported};
use super::pointer::SharedPointer;
use super::queue::Queue;
use super::representation::Representation;
use super::storage::{Storage, delete};
use super::view::View;
use crate::collective::{Exchange, Team, widen};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::info::{AssertedKinds, Info};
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
    pub(super) coherence: Coherence,
    pub(super) shared: SharedPointer,
    pub(super) coordinator: Coordinator,
    /// Takes the coordinator's place on one host, once atomic mode has been asked for.
    pub(super) lock_table: OnceLock<LockTable>,
    pub(super) aggregators: Aggregators,
    /// Carries out large nonblocking transfers.
    pub(super) worker: Worker,
    /// The transfers that the worker has been given.
    pub(super) background: Queue,
    /// The nonblocking collective calls that have yet to exchange their data.
    pub(super) collectives: Queue,
    striping: Striping,
    name: PathBuf,
    state: Mutex<State>,
}

pub(super) struct State {
    pub view: Arc<View>,
    /// The individual file pointer, in etypes.
    pub position: u64,
    atomic: bool,
    pub buffering: Buffering,
    /// The outcome of a split collective that has begun.
    pub split: Option<(Direction, Status)>,
    access_style: Option<String>,
    kinds: AssertedKinds,
    sync_on_close: bool,
}

/// Fails on every rank unless each has a value and all are equal.
async fn same(exchange: &Exchange<'_>, name: &str, value: Result<u64>) -> Result<u64> {
    let own = *value.as_ref().unwrap_or(&0);
    let [least, most] = exchange.allreduce_value([own, own], widen).await?;
    exchange.agree(value).await?;
    if least != most {
        return Err(error!(NotSame, "{name} is not the same on every rank"));
    }
    Ok(own)
}

/// Like [`Exchange::agree`], but a death does not hide that this rank's data was not stored.
async fn agree_or_own(exchange: &Exchange<'_>, own: Result<()>) -> Result<()> {
    let agreed = exchange.agree(own.clone()).await;
    own.and(agreed)
}

/// Runs `work` on rank 0, and gives everyone its outcome.
async fn on_first_rank(exchange: &Exchange<'_>, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let mut value = exchange.agree(if exchange.rank() == 0 { work() } else { Ok(0) }).await?;
    exchange.bcast_value(&mut value, 0).await?;
    Ok(value)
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
        let file = process.progress.block_on(async {
            let mode = mode.and_then(Mode::check);
            same(&exchange, "amode", mode.clone().map(Mode::number)).await?;
            let mode = mode?;
            let storage = open_collectively(&team, &exchange, name, mode, info).await?;
            let coherence = Coherence::negotiate(&team, &exchange, &storage, mode).await?;
            let aggregators = Aggregators::find(&team, &exchange).await?;
            let hosts = aggregators.hosts();
            let mut layout = Striping::default();
            let inspect = || {
                let metadata = storage.metadata()?;
                layout = Striping::of(&storage).unwrap_or(Striping::plain(metadata.blksize()));
                Ok(if mode.append { metadata.len() } else { 0 })
            };
            let position = on_first_rank(&exchange, inspect).await?;
            exchange.bcast_value(&mut layout, 0).await?;
            let coordinator = Coordinator::new(team.clone());
            let shared =
                SharedPointer::new(&team, &exchange, &coordinator, hosts, position).await?;
            let state = State {
                view: Arc::default(),
                position,
                atomic: false,
                buffering: Buffering::new(hosts, layout.unit),
                split: None,
                access_style: None,
                kinds: AssertedKinds::default(),
                sync_on_close: true,
            };
            Result::<Self>::Ok(Self {
                team: team.clone(),
                storage,
                mode,
                coherence,
                shared,
                coordinator,
                lock_table: OnceLock::new(),
                aggregators,
                worker: Worker::default(),
                background: Queue::default(),
                collectives: Queue::default(),
                striping: layout,
                name: name.into(),
                state: Mutex::new(state),
            })
        })?;
        file.set_info(info)?;
        Ok(file)
    }

    /// Syncs the file first (MPI 5.0, section 14.2.2), and closes it even if that fails.
    pub fn close(&self) -> Result<()> {
        self.finish_transfers();
        let is_kept = !self.mode.delete_on_close;
        let syncs = self.storage.take_unsynced() && self.state().sync_on_close && is_kept;
        let closed = self.collectively(async |exchange| {
            let synced = self.coherence.sync(&self.team, exchange, &self.storage, syncs).await;
            let closed = synced.and(self.storage.close()).and(self.require_no_split());
            let closed = agree_or_own(exchange, closed).await;
            if is_kept {
                return closed;
            }
            let deleted = if self.is_first_alive() { delete(self.storage.path()) } else { Ok(()) };
            closed.and(exchange.agree(deleted).await)
        });
        self.coordinator.close();
        closed
    }

    /// As far as this process knows.
    fn is_first_alive(&self) -> bool {
        let mut lower = self.team.local().peers().take(self.team.rank());
        self.team.process().progress.with_engine(|engine| lower.all(|it| engine.has_failed(it)))
    }

    /// Waits for nonblocking transfers, whose requests the program may have freed.
    fn finish_transfers(&self) {
        let are_done = || self.collectives.is_empty() && self.background.is_empty();
        self.team.process().progress.wait_until(|| are_done().then_some(()));
        self.worker.finish();
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn collectively<T>(&self, work: impl AsyncFnOnce(&Exchange) -> T) -> T {
        self.team.process().progress.block_on(work(&self.team.begin()))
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

    /// Nothing can conflict in a file that nobody writes.
    pub(super) fn needs_range_locks(&self) -> bool {
        self.mode.access != Access::ReadOnly && self.is_atomic()
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        // Transfers that are under way hold no range lock.
        self.finish_transfers();
        self.collectively(async |exchange| same(exchange, "flag", Ok(atomic.into())).await)?;
        let needs_table =
            atomic && self.aggregators.hosts() == 1 && self.mode.access != Access::ReadOnly;
        if needs_table && self.lock_table.get().is_none() {
            let table = self.collectively(async |it| LockTable::new(&self.team, it).await)?;
            self.lock_table.get_or_init(|| table);
        }
        self.state().atomic = atomic;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.finish_transfers();
        let (storage, unsynced) = (&self.storage, self.storage.take_unsynced());
        let synced = self.collectively(async |exchange| {
            let synced = self.coherence.sync(&self.team, exchange, storage, unsynced).await;
            agree_or_own(exchange, synced).await
        });
        synced.and(self.coherence.revalidate(storage))
    }

    pub fn size(&self) -> Result<u64> {
        self.coherence.size(&self.storage)
    }

    pub(super) async fn agreed_size(&self, exchange: &Exchange<'_>) -> Result<u64> {
        on_first_rank(exchange, || self.size()).await
    }

    pub fn set_size(&self, size: Result<u64>) -> Result<()> {
        self.resize(size, |size| self.storage.set_size(size))
    }

    pub fn preallocate(&self, size: Result<u64>) -> Result<()> {
        let storage = &self.storage;
        self.resize(size, |size| {
            self.coherence.guard(storage, Direction::Write, 0..size, || storage.preallocate(size))
        })
    }

    fn resize(&self, size: Result<u64>, change: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        self.finish_transfers();
        let allowed = self.mode.allow(Direction::Write).and(self.mode.allow_random_access());
        self.collectively(async |exchange| {
            let size = same(exchange, "size", allowed.and(size)).await?;
            let changed = if exchange.rank() == 0 { change(size) } else { Ok(()) };
            exchange.agree(changed).await
        })
    }

    /// The hints in use.
    pub fn info(&self) -> Info {
        let (state, mut info) = (self.state(), Info::default());
        state.buffering.describe(&mut info);
        self.striping.describe(&mut info);
        info.set("filename", self.name.as_os_str().as_bytes());
        info.set("sync_on_close", state.sync_on_close.to_string());
        if let Some(style) = &state.access_style {
            info.set("access_style", style);
        }
        let (process, session) = (self.team.process(), self.team.local().session());
        state.kinds.describe(&mut info, process.settings(), session);
        info
    }

    pub fn set_info(&self, info: &Info) -> Result<()> {
        let mut buffering = self.state().buffering;
        buffering.update(info, self.team.size());
        let agreed = self.collectively(async |exchange| {
            let (strict, buffering) = StrictHints::agree(exchange, info, buffering).await?;
            let writable = self.mode.access != Access::ReadOnly;
            if let Some(allowed) = strict.permissions.filter(|_| writable) {
                on_first_rank(exchange, || self.storage.restrict(allowed).map(|()| 0)).await?;
            }
            Ok((strict, buffering))
        });
        let (strict, buffering) = reported(&self.team, agreed)?;
        let mut state = self.state();
        state.buffering = buffering;
        state.kinds.update(info);
        state.sync_on_close = strict.sync_on_close.unwrap_or(state.sync_on_close);
        if let Some(style) = info.get("access_style") {
            self.coherence.advise(&self.storage, hints::advice(style));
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
        // Every rank has entered this call, and none leaves `set_info` before rank 0 is there.
        if self.team.rank() == 0 {
            self.shared.set(0);
        }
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
        self.shared.fetch_add(&self.coordinator, 0)
    }

    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let whence = self.mode.allow_random_access().and(whence);
        self.collectively(async |exchange| {
            same(exchange, "whence", whence.clone().map(|whence| whence as u64)).await?;
            same(exchange, "offset", Ok(offset as u64)).await?;
            let seek = || {
                let origin = match whence? {
                    Whence::Start => 0,
                    Whence::Current => self.shared_position()?,
                    Whence::End => self.view().end_of_file(self.size()?),
                };
                seek_from(origin, offset).inspect(|&position| self.shared.set(position))
            };
            on_first_rank(exchange, seek).await.map(drop)
        })
    }
}
