//! What it takes for the ranks to see each other's writes (MPI 5.0, section 14.6.1).
//!
//! Ranks that reach a file through one mount of one kernel share a *cache* of it, and always agree.
//! Several caches agree only on a file system that is known to keep them coherent. On any other, each access
//! holds an `fcntl` lock, and a file whose locks do not reach between the caches is refused.

use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::Advice;
use weft_transport::{fingerprint, random};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::file_system::{Class, FileSystem};
use super::mode::{Access, Direction, Mode};
use super::opening::reported;
use super::storage::Storage;
use crate::collective::{Exchange, Team, widen};
use crate::process::Process;
use crate::{Error, Result, error};

/// Locks that guard no data are taken from here on, beyond the end of any file.
const NO_DATA: u64 = 1 << 62;
const EVERYTHING: Range<u64> = 0..i64::MAX as u64;

/// How one rank reaches the file.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Member {
    cache: u64,
    inode: u64,
    file_system: u32,
    /// Not 0 for a character device, or if the user has declared the file system coherent.
    is_trusted: u32,
}

impl Member {
    fn new(process: &Process, storage: &Storage) -> Result<Self> {
        let (metadata, file_system) = (storage.metadata()?, FileSystem::of(storage)?);
        let kernel = std::fs::read("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| process.locality.host_id.as_bytes().to_vec());
        let is_trusted = metadata.file_type().is_char_device()
            || (!file_system.class().is_strong() && is_listed_as_coherent(process, storage.path()));
        Ok(Self {
            cache: fingerprint(&[&kernel, [metadata.dev(), metadata.ino()].as_bytes()]),
            inode: if is_trusted { 0 } else { metadata.ino() },
            file_system: file_system.0,
            is_trusted: is_trusted.into(),
        })
    }

    fn class(&self) -> Class {
        if self.is_trusted != 0 { Class::Coherent } else { FileSystem(self.file_system).class() }
    }
}

/// How all ranks reach the file. A pair is the least and the greatest value.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Members {
    /// Rank 0.
    first: Member,
    caches: [u64; 2],
    inodes: [u64; 2],
    /// Of those with a local file system. With none, the least is above the greatest.
    local_caches: [u64; 2],
    /// A bit for each class that some rank has.
    classes: u64,
}

impl Members {
    fn of(member: Member) -> Self {
        Self {
            first: member,
            caches: [member.cache; 2],
            inodes: [member.inode; 2],
            local_caches: if member.class() == Class::Local {
                [member.cache; 2]
            } else {
                [u64::MAX, 0]
            },
            classes: 1 << member.class() as u32,
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            first: self.first,
            caches: widen(self.caches, next.caches),
            inodes: widen(self.inodes, next.inodes),
            local_caches: widen(self.local_caches, next.local_caches),
            classes: self.classes | next.classes,
        }
    }
}

fn is_listed_as_coherent(process: &Process, path: &Path) -> bool {
    let Some(directories) = &process.settings().general.coherent_directories else { return false };
    let mut directories = std::env::split_paths(directories).flat_map(|it| it.canonicalize());
    path.canonicalize().is_ok_and(|path| directories.any(|it| path.starts_with(it)))
}

/// What a rank does around each access.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Nothing,
    /// Locks the bytes, which is all that NFS needs. So does its server's own file system.
    Lock,
    /// Locks the pages, drops them from the cache, and syncs what it has written.
    LockAndSync,
    /// For a file that only other handles may share with other hosts, and most likely none does.
    /// Nothing shows whether its locks reach them, so it writes past the cache, which disturbs no
    /// other byte. Otherwise it is like the last, but locks only where that works, and does not sync.
    Direct {
        locks: bool,
    },
}

pub(super) struct Coherence {
    /// False if the ranks may be reading separate copies, so that none can read for another.
    pub is_one_file: bool,
    protocol: Protocol,
    class: Class,
    is_writable: bool,
    /// Whether a cache may hold a size that no call refreshes. All ranks agree.
    checks_size: bool,
    cache: u64,
    /// Whether this is the first of the ranks that share that cache.
    is_leader: bool,
}

impl Coherence {
    /// Collective. Fails on every rank if writing the file could lose data.
    pub async fn negotiate(
        team: &Team,
        exchange: &Exchange<'_>,
        storage: &Storage,
        mode: Mode,
    ) -> Result<Self> {
        let own = exchange.agree(Member::new(team.process(), storage)).await?;
        let all = exchange.fold_values(Members::of(own), Members::then).await?;
        let (is_writable, class) = (mode.access != Access::ReadOnly, own.class());
        let has = |class| all.classes & 1 << class as u32 != 0;
        let is_one = |[least, greatest]: [u64; 2]| least >= greatest;
        let (is_alone, is_weak) = (is_one(all.caches), has(Class::Nfs) || has(Class::Unknown));
        let leader =
            if is_alone { Some(0) } else { exchange.first_with_key(Some(own.cache)).await? };
        let is_leader = leader == Some(team.rank());

        let looks_like_one = is_one(all.local_caches) && is_one(all.inodes);
        let is_proven = is_alone || (looks_like_one && !is_weak && !has(Class::Local));
        if is_writable && !is_proven {
            let must_try = is_leader && team.rank() != 0;
            reported(team, probe_locks(exchange, storage, [own, all.first], must_try).await)?;
        }

        let is_private =
            || is_alone && (mode.unique_open || team.process().locality.is_on_one_host);
        let protocol = match class {
            _ if !is_weak || is_private() => Protocol::Nothing,
            Class::Unknown if is_alone => {
                if is_writable {
                    storage.bypass_cache();
                }
                let byte = private_byte();
                let locks = is_writable && storage.try_lock(&byte) == Ok(true);
                Protocol::Direct { locks: locks && storage.unlock(&byte).is_ok() }
            }
            Class::Unknown => Protocol::LockAndSync,
            _ => Protocol::Lock,
        };
        let coherence = Self {
            is_one_file: is_writable || is_alone || looks_like_one,
            protocol,
            class,
            is_writable,
            checks_size: is_writable && !is_alone && has(Class::Unknown),
            cache: own.cache,
            is_leader,
        };
        coherence.advise(storage, Advice::Normal);
        if has(Class::Unknown) {
            // Opening revalidates on NFS, but elsewhere the cache may still hold an older file.
            let is_needed = is_leader && coherence.manages_pages();
            exchange.agree(if is_needed { coherence.revalidate(storage) } else { Ok(()) }).await?;
            coherence.check_size(team, exchange, storage).await?;
        }
        Ok(coherence)
    }

    fn manages_pages(&self) -> bool {
        matches!(self.protocol, Protocol::LockAndSync | Protocol::Direct { .. })
    }

    /// Reading ahead would fetch pages outside the lock, which could arrive stale.
    pub fn advise(&self, storage: &Storage, advice: Advice) {
        let must_not_read_ahead = self.is_writable && self.manages_pages();
        storage.advise(if must_not_read_ahead { Advice::Random } else { advice });
    }

    /// Runs `work`, which accesses no bytes outside `range`, so that it sees what other hosts have
    /// written and they will see what it writes. `work` must not wait for a message.
    #[inline]
    pub fn guard<T>(
        &self,
        storage: &Storage,
        direction: Direction,
        range: Range<u64>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match self.protocol {
            _ if !self.is_writable || range.is_empty() => return work(),
            Protocol::Nothing => return work(),
            Protocol::Lock => return storage.locked(direction, &range, work),
            Protocol::LockAndSync | Protocol::Direct { .. } => {}
        }
        let page = rustix::param::page_size() as u64;
        let pages = range.start / page * page..range.end.next_multiple_of(page).min(EVERYTHING.end);
        let fresh = || {
            storage.refresh_attributes();
            storage.invalidate(&pages)?;
            let result = work();
            let flushed = match (direction, self.protocol) {
                (Direction::Write, Protocol::LockAndSync) => storage.sync(),
                _ => Ok(()),
            };
            result.and_then(|value| flushed.map(|()| value))
        };
        match self.protocol {
            Protocol::Direct { locks: false } => fresh(),
            _ => storage.locked(direction, &pages, fresh),
        }
    }

    /// Collective, but the outcome is this rank's own. Of the ranks that share a cache and say that
    /// they are `unsynced`, the first syncs for all. After a death, each syncs for itself.
    pub async fn sync(
        &self,
        team: &Team,
        exchange: &Exchange<'_>,
        storage: &Storage,
        unsynced: bool,
    ) -> Result<()> {
        let mut synced = self.sync_once(team, exchange, storage, unsynced).await;
        if team.process().settings().general.fault_tolerance {
            // Only this shows that the rank which was to sync has lived to do it.
            synced = synced.and(exchange.agree(Ok(())).await);
        }
        let is_left_undone = unsynced && synced.is_err() && team.health().is_broken();
        if is_left_undone { storage.sync().and(synced) } else { synced }
    }

    async fn sync_once(
        &self,
        team: &Team,
        exchange: &Exchange<'_>,
        storage: &Storage,
        unsynced: bool,
    ) -> Result<()> {
        let is_first =
            exchange.first_with_key(unsynced.then_some(self.cache)).await? == Some(team.rank());
        // A FUSE daemon may keep a buffer for each descriptor.
        let is_needed = is_first || (unsynced && self.class == Class::Unknown);
        let synced = if is_needed { storage.sync() } else { Ok(()) };
        synced.and(self.check_size(team, exchange, storage).await)
    }

    /// Invalidates whatever other hosts may have changed.
    pub fn revalidate(&self, storage: &Storage) -> Result<()> {
        self.refresh_attributes(storage)?;
        if self.manages_pages() { storage.invalidate(&EVERYTHING) } else { Ok(()) }
    }

    pub fn size(&self, storage: &Storage) -> Result<u64> {
        if self.is_writable && self.protocol != Protocol::Nothing {
            self.refresh_attributes(storage)?;
        }
        storage.size()
    }

    fn refresh_attributes(&self, storage: &Storage) -> Result<()> {
        if self.class == Class::Nfs && self.protocol == Protocol::Lock {
            // Any lock revalidates the whole file, on every kernel. One that is refused makes the
            // client sleep for 1 to 30 s, so no two ranks may want the same.
            let direction = if self.is_writable { Direction::Write } else { Direction::Read };
            return storage.locked(direction, &private_byte(), || Ok(()));
        }
        if !self.class.is_strong() {
            storage.refresh_attributes();
        }
        Ok(())
    }

    /// Collective. Fails if a host cannot learn the file's size: it would read too little, and
    /// write zeros over the data of others.
    async fn check_size(
        &self,
        team: &Team,
        exchange: &Exchange<'_>,
        storage: &Storage,
    ) -> Result<()> {
        if !self.checks_size {
            return Ok(());
        }
        let look = || self.is_leader.then(|| self.size(storage)).transpose();
        let first = look().ok().flatten().unwrap_or(0);
        let largest = exchange.allreduce_value(first, u64::max).await?;
        // Other handles may be extending the file, so only a later look that sees less is stale.
        let checked = look().and_then(|size| match size {
            Some(size) if size < largest => Err(error!(
                Io,
                "{:?} has {size} bytes on this host and {largest} on another, so it may be damaged\n  \
                 cause  the hosts have different files, or cache its size (FUSE's writeback_cache, \
                 9p's cache=loose)\n  \
                 fix    use one file that every host mounts without such a cache",
                storage.path()
            )),
            _ => Ok(()),
        });
        reported(team, exchange.agree(checked).await)
    }
}

/// A byte that nobody else will lock, in this job or any other.
fn private_byte() -> Range<u64> {
    let start = NO_DATA + (random::<u64>() >> 3);
    start..start + 1
}

/// Collective. Rank 0 locks a byte, and one rank of every other cache must find it locked. That
/// also proves that they have the same file, which no mount option could.
async fn probe_locks(
    exchange: &Exchange<'_>,
    storage: &Storage,
    own_and_first: [Member; 2],
    must_try: bool,
) -> Result<()> {
    let (mut start, is_first) = (private_byte().start, exchange.rank() == 0);
    let refuse = |evidence: &str| refusal(storage.path(), own_and_first, evidence);
    let locked = if is_first { storage.lock(&(start..start + 1)) } else { Ok(()) };
    exchange.agree(locked.map_err(|error| refuse(error.message()))).await?;
    exchange.bcast_value(&mut start, 0).await?;
    let byte = start..start + 1;
    let tried = match must_try.then(|| storage.try_lock(&byte)) {
        None | Some(Ok(false)) => Ok(()),
        Some(Ok(true)) => {
            let evidence = "rank 0 locked a byte, and this rank could lock it too";
            storage.unlock(&byte).and(Err(refuse(evidence)))
        }
        Some(Err(error)) => Err(refuse(error.message())),
    };
    let tried = exchange.agree(tried).await;
    tried.and(exchange.agree(if is_first { storage.unlock(&byte) } else { Ok(()) }).await)
}

fn refusal(path: &Path, members: [Member; 2], evidence: &str) -> Error {
    let Some(weak) = members.into_iter().find(|it| !it.class().is_strong()) else {
        return error!(
            NotSame,
            "{path:?} is not the same file on every rank, so it cannot be written\n  \
             fix  give every rank the same name, on a file system that their hosts share"
        );
    };
    let (name, fix) = FileSystem(weak.file_system).lock_advice();
    let escape = match weak.class() {
        Class::Unknown => ", or list it in WEFT_COHERENT_DIRECTORIES if its hosts' caches agree",
        _ => "",
    };
    error!(
        UnsupportedOperation,
        "writing {path:?} from several hosts could lose data\n  \
         tried  {evidence}\n  \
         cause  it is on {name}, and locks do not reach between the hosts, or they have different \
         files\n  \
         fix    {fix}{escape}"
    )
}
