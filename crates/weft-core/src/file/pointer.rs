//! The shared file pointer (MPI 5.0, section 14.4.4).
//!
//! Its value is a base that every rank knows, plus what independent calls have added since. Only
//! those calls need a counter that any rank can reach while the others compute: a small locked
//! file, made on first use. Each rank also remembers its own additions, so a collective call
//! finds the new base by a sum, and starts a new epoch in which the file's count is void.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use zerocopy::IntoBytes;

use super::mode::{Access, Direction};
use super::storage::{Creation, Storage, delete};
use crate::collective::Exchange;
use crate::mutex::lock;
use crate::{Result, error};

pub(super) struct SharedPointer {
    /// `None` if no other rank has the file open.
    counter_path: Option<PathBuf>,
    state: Mutex<State>,
}

struct State {
    base: u64,
    epoch: u64,
    added_here: u64,
    counter: Option<Storage>,
}

pub(super) fn advanced(position: u64, etypes: u64) -> Result<u64> {
    let sum = position.checked_add(etypes).filter(|&sum| sum <= i64::MAX as u64);
    sum.ok_or_else(|| {
        error!(Io, "the file pointer is {position}, and cannot move {etypes} further")
    })
}

/// Collective. The counter lies beside `file`, where every rank can see it, unless that directory
/// is read-only and all ranks share a temporary one.
pub(super) async fn choose_counter(
    exchange: &Exchange<'_>,
    file: &Path,
    hosts: usize,
) -> Result<Option<PathBuf>> {
    if exchange.size() == 1 {
        return Ok(None);
    }
    let directory = file.parent().unwrap_or(file);
    let read_only = || rustix::fs::access(directory, rustix::fs::Access::WRITE_OK).is_err();
    let temporary = exchange.rank() == 0 && hosts == 1 && read_only();
    let mut choice = [temporary.into(), RandomState::new().hash_one(file)];
    exchange.bcast_value(&mut choice, 0).await?;
    let directory = if choice[0] != 0 { Path::new("/tmp") } else { directory };
    Ok(Some(directory.join(format!(".weft-pointer-{:016x}", choice[1]))))
}

impl SharedPointer {
    pub fn new(base: u64, counter_path: Option<PathBuf>) -> Self {
        let state = State { base, epoch: 0, added_here: 0, counter: None };
        Self { counter_path, state: Mutex::new(state) }
    }

    /// Moves the pointer on, and returns where it was.
    pub fn fetch_add(&self, etypes: u64) -> Result<u64> {
        let state = &mut *lock(&self.state);
        let added = match &self.counter_path {
            Some(path) => state.add_to_counter(path, etypes)?,
            None => advanced(state.base + state.added_here, etypes).map(|_| state.added_here)?,
        };
        state.added_here += etypes;
        Ok(state.base + added)
    }

    /// Collective. Returns the pointer's value, and then adds every rank's `etypes` to it. The
    /// value returned to a rank includes what the ranks before it add.
    pub async fn add_in_order(&self, exchange: &Exchange<'_>, etypes: u64) -> Result<u64> {
        let added_here = lock(&self.state).added_here;
        let all = exchange.allgather_value([added_here, etypes]).await?;
        let base = lock(&self.state).base;
        let current = all.iter().try_fold(base, |sum, rank| advanced(sum, rank[0]))?;
        let after =
            |ranks: &[[u64; 2]]| ranks.iter().try_fold(current, |sum, rank| advanced(sum, rank[1]));
        self.set(after(&all)?);
        after(&all[..exchange.rank()])
    }

    /// Every rank must call this alike, at a point that all have reached.
    pub fn set(&self, position: u64) {
        let state = &mut *lock(&self.state);
        (state.base, state.added_here) = (position, 0);
        state.epoch += 1;
    }

    /// Every rank must have finished with the pointer.
    pub fn remove_counter(&self) {
        if let Some(counter) = lock(&self.state).counter.take() {
            // Another rank may have been first, and no data depends on it.
            let _ = counter.close().and_then(|()| delete(counter.path()));
        }
    }
}

impl State {
    /// Returns what all ranks had added in this epoch.
    fn add_to_counter(&mut self, path: &Path, etypes: u64) -> Result<u64> {
        let creation = Creation::IfMissing { permissions: 0o600 };
        let counter = match &self.counter {
            Some(counter) => counter,
            None => self.counter.insert(Storage::open(path, Access::ReadWrite, creation)?),
        };
        let mut record = [0u64; 2];
        counter.locked(Direction::Write, 0..size_of_val(&record) as u64, || {
            counter.read(0, record.as_mut_bytes())?;
            let added = if record[0] == self.epoch { record[1] } else { 0 };
            advanced(advanced(self.base, added)?, etypes)?;
            counter.write(0, [self.epoch, added + etypes].as_bytes())?;
            Ok(added)
        })
    }
}
