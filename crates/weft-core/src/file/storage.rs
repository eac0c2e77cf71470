//! One process's descriptor of a file. Every failure of a system call becomes an error class here.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use rustix::fs::{Advice, AtFlags, FallocateFlags, StatxFlags};
use rustix::io::Errno;

use super::file_system::mount_point;
use super::mode::{Access, Direction};
use crate::mutex::lock;
use crate::process::Process;
use crate::{Error, ErrorClass, Result, error};

/// Programs written for ROMIO put these before a name to choose its driver.
const DRIVER_PREFIXES: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"];

/// Bytes that preallocation writes at a time, where the file system cannot reserve space.
const FILL: usize = 1 << 20;
/// The unit of `st_blocks`, and the smallest hole.
const SECTOR: usize = 512;

/// How opening makes a file that is missing.
#[derive(Clone, Copy)]
pub(super) struct Creation {
    pub permissions: u32,
    /// More flags for `open`, such as `O_EXCL`.
    pub flags: i32,
}

struct Descriptors {
    cached: fs::File,
    /// After [`Storage::bypass_cache`]: one with `O_DIRECT`, or why there is none.
    direct: Option<io::Result<fs::File>>,
}

impl Descriptors {
    /// SMB's locks bar other descriptors, so a lock is taken on the one that will do the access.
    fn to(&self, direction: Direction) -> &fs::File {
        match (direction, &self.direct) {
            (Direction::Write, Some(Ok(direct))) => direct,
            _ => &self.cached,
        }
    }
}

pub(super) struct Storage {
    /// `None` once closed.
    descriptors: RwLock<Option<Descriptors>>,
    /// Absolute, because the program may change directory before the file is deleted.
    path: PathBuf,
    unsynced: AtomicBool,
    /// Threads share the descriptor's locks, so they must take turns to hold them.
    locker: Mutex<()>,
    /// Warns of the first failure to store data, and is `None` after that.
    warn_through: Mutex<Option<Arc<Process>>>,
}

pub fn delete(name: &Path) -> Result<()> {
    let path = resolve(name)?;
    fs::remove_file(&path).map_err(|cause| failure("delete", &path, cause))
}

pub(super) fn resolve(name: &Path) -> Result<PathBuf> {
    let bytes = name.as_os_str().as_bytes();
    let bare = DRIVER_PREFIXES.iter().find_map(|prefix| bytes.strip_prefix(prefix.as_bytes()));
    std::path::absolute(OsStr::from_bytes(bare.unwrap_or(bytes)))
        .map_err(|cause| error!(BadFile, "filename is {name:?}: {cause}"))
}

fn failure(verb: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => ErrorClass::NoSuchFile,
        libc::EEXIST => ErrorClass::FileExists,
        libc::EACCES | libc::EPERM => ErrorClass::Access,
        libc::EROFS => ErrorClass::ReadOnly,
        libc::ENOSPC => ErrorClass::NoSpace,
        libc::EDQUOT => ErrorClass::Quota,
        libc::EBUSY | libc::ETXTBSY => ErrorClass::FileInUse,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => ErrorClass::BadFile,
        libc::ENOMEM => ErrorClass::NoMem,
        _ => ErrorClass::Io,
    };
    Error::new(class, format!("cannot {verb} {path:?}: {cause}"))
}

/// A file's errors return by default, and many programs never look. The text names no file, rank
/// or call, so that the launcher shows it once however many of them meet the same fault.
fn warn_of_loss(process: &Process, path: &Path, cause: &io::Error) {
    let mount_point = mount_point(path).display().to_string();
    process.warn(&crate::Warning::FileDataLost { mount_point, error: cause.to_string() });
}

fn no_bypass(cause: &io::Error) -> io::Error {
    io::Error::other(format!(
        "a write with O_DIRECT failed, and a cached one could overwrite other hosts' data: {cause}\n  \
         fix     add MPI_MODE_UNIQUE_OPEN if no other host has the file open, or else open it on one \
         communicator; or list the directory in WEFT_COHERENT_DIRECTORIES if it is local or coherent"
    ))
}

impl Storage {
    /// `path` is resolved. `warn_through` gives the warning if data cannot be stored.
    pub fn open(
        path: PathBuf,
        access: Access,
        creation: Option<Creation>,
        warn_through: Option<Arc<Process>>,
    ) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.read(access != Access::WriteOnly).write(access != Access::ReadOnly);
        if let Some(Creation { permissions, flags }) = creation {
            options.create(true).mode(permissions).custom_flags(flags);
        }
        let opened = options.open(&path).and_then(|file| match file.metadata()?.is_dir() {
            true => Err(Errno::ISDIR.into()),
            false => Ok(file),
        });
        let file = opened.map_err(|cause| {
            if let (Some(process), Some(libc::ENOSPC | libc::EDQUOT)) =
                (&warn_through, cause.raw_os_error())
            {
                warn_of_loss(process, &path, &cause);
            }
            failure("open", &path, cause)
        })?;
        Ok(Self {
            descriptors: RwLock::new(Some(Descriptors { cached: file, direct: None })),
            path,
            unsynced: AtomicBool::new(false),
            locker: Mutex::new(()),
            warn_through: Mutex::new(warn_through),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes later writes bypass the page cache, or fail. The clients of SMB, FUSE and 9p then send
    /// just the bytes that they are given, at any alignment. SMB's must be told when it opens.
    pub fn bypass_cache(&self) {
        if let Some(Descriptors { cached, direct }) = &mut *self.descriptors.write().unwrap() {
            let opened =
                OpenOptions::new().write(true).custom_flags(libc::O_DIRECT).open(&self.path);
            *direct = Some(opened.and_then(|file| {
                let is_same = file.metadata()?.ino() == cached.metadata()?.ino();
                if is_same { Ok(file) } else { Err(Errno::STALE.into()) }
            }));
        }
    }

    /// Makes a system call, again if a signal interrupts it.
    fn call_on<T>(
        &self,
        verb: &str,
        mut call: impl FnMut(&Descriptors) -> io::Result<T>,
    ) -> Result<T> {
        let open = self.descriptors.read().unwrap();
        let open = open.as_ref().ok_or_else(|| error!(File, "{:?} is closed", self.path))?;
        loop {
            match call(open) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map_err(|cause| failure(verb, &self.path, cause)),
            }
        }
    }

    fn call<T>(&self, verb: &str, mut call: impl FnMut(&fs::File) -> io::Result<T>) -> Result<T> {
        self.call_on(verb, |open| call(&open.cached))
    }

    /// Makes a call whose failure loses data.
    fn store(
        &self,
        verb: &str,
        mut call: impl FnMut(&Descriptors) -> io::Result<()>,
    ) -> Result<()> {
        self.call_on(verb, |open| call(open).inspect_err(|cause| self.warn_once(cause)))
    }

    /// Makes a call that leaves something to sync, even if it fails half-way.
    fn change(&self, verb: &str, call: impl FnMut(&Descriptors) -> io::Result<()>) -> Result<()> {
        let changed = self.store(verb, call);
        self.unsynced.store(true, Relaxed);
        changed
    }

    fn warn_once(&self, cause: &io::Error) {
        let is_final = cause.kind() != io::ErrorKind::Interrupted;
        if let Some(process) = lock(&self.warn_through).take_if(|_| is_final) {
            warn_of_loss(&process, &self.path, cause);
        }
    }

    /// For calls that are particular to one file system.
    pub fn with_descriptor<T>(
        &self,
        verb: &str,
        mut call: impl FnMut(BorrowedFd) -> io::Result<T>,
    ) -> Result<T> {
        self.call(verb, |file| call(file.as_fd()))
    }

    pub fn metadata(&self) -> Result<fs::Metadata> {
        self.call("examine", fs::File::metadata)
    }

    /// Fills `bytes` unless the file ends first, and returns how many there were.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            match self
                .call("read", |file| file.read_at(&mut bytes[done..], offset + done as u64))?
            {
                0 => break,
                len => done += len,
            }
        }
        Ok(done)
    }

    /// A short write is continued, so it ends in success or in the error that caused it.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.change("write", |open| match &open.direct {
            None => open.cached.write_all_at(bytes, offset),
            Some(Ok(direct)) => direct.write_all_at(bytes, offset).map_err(|cause| {
                if cause.raw_os_error() == Some(libc::EINVAL) { no_bypass(&cause) } else { cause }
            }),
            Some(Err(cause)) => Err(no_bypass(cause)),
        })
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.metadata()?.len())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.change("resize", |open| open.cached.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.change("preallocate", |open| {
            let file = open.to(Direction::Write);
            match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size) {
                // The C library's substitute reads through this descriptor, which may not allow it.
                Err(Errno::OPNOTSUPP) => fill(file, &self.path, size),
                reserved => Ok(reserved?),
            }
        })
    }

    /// Takes away every permission that `allowed` lacks. It is an error if other users keep one.
    pub fn restrict(&self, allowed: u32) -> Result<()> {
        let metadata = self.metadata()?;
        let excess = metadata.mode() & !allowed & 0o777;
        if excess == 0 || !metadata.is_file() {
            return Ok(());
        }
        let wanted = fs::Permissions::from_mode(metadata.mode() & !excess);
        let changed = self.call("protect", |file| file.set_permissions(wanted.clone()));
        // SMB and FAT take the call and change nothing.
        let kept = self.metadata()?.mode() & 0o777;
        if kept & !allowed & 0o077 == 0 {
            return Ok(());
        }
        let cause = changed.as_ref().map_or_else(Error::message, |()| "its file system fixes them");
        Err(error!(
            Access,
            "the hint file_perm allows {allowed:04o}, but {:?} keeps the permissions {kept:04o}: \
             {cause}",
            self.path
        ))
    }

    pub fn advise(&self, advice: Advice) {
        // Advice that the file system refuses changes nothing.
        let _ = self.call("advise", |file| Ok(rustix::fs::fadvise(file, 0, None, advice)?));
    }

    /// Has a network file system's client ask its server for the size and the time of change.
    pub fn refresh_attributes(&self) {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
        // Kernels before 4.11 lack the call. A server's failure shows in the access that follows.
        let _ = self.call("examine", |file| {
            Ok(rustix::fs::statx(file, c"", flags, StatxFlags::BASIC_STATS)?)
        });
    }

    /// Drops the clean pages that lie wholly in `range` from this host's cache.
    pub fn invalidate(&self, range: &Range<u64>) -> Result<()> {
        let len = (range.end - range.start).try_into().ok();
        self.call("refresh", |file| {
            Ok(rustix::fs::fadvise(file, range.start, len, Advice::DontNeed)?)
        })
    }

    /// Whether the file has changed since the last call. The caller must then sync it.
    pub fn take_unsynced(&self) -> bool {
        self.unsynced.swap(false, Relaxed)
    }

    /// Covers what every process has written through this host's cache of the file.
    pub fn sync(&self) -> Result<()> {
        self.store("sync", |open| match open.to(Direction::Write).sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => result,
        })
    }

    /// Network file systems report delayed write errors here, which dropping would discard.
    pub fn close(&self) -> Result<()> {
        let Some(open) = self.descriptors.write().unwrap().take() else { return Ok(()) };
        // SAFETY: `into_raw_fd` gives up the descriptor, so it is closed exactly once.
        let close = |file: fs::File| checked(unsafe { libc::close(file.into_raw_fd()) });
        let closed = open.direct.and_then(io::Result::ok).map_or(Ok(()), close);
        closed.and(close(open.cached)).map_err(|cause| {
            self.warn_once(&cause);
            failure("close", &self.path, cause)
        })
    }

    /// Runs `work` with a non-empty `range` locked against other processes and threads. `work`
    /// must not wait for a message: another rank may be blocked here, and not making progress.
    pub fn locked<T>(
        &self,
        direction: Direction,
        range: &Range<u64>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _turn = lock(&self.locker);
        let verb = "take the fcntl lock that several hosts need on";
        match direction {
            Direction::Read => {
                self.call(verb, |file| set_lock(file, WAITING, libc::F_RDLCK, range))
            }
            Direction::Write => {
                self.store(verb, |open| set_lock(open.to(direction), WAITING, libc::F_WRLCK, range))
            }
        }?;
        let result = work();
        let unlocked = self
            .call_on("unlock", |open| set_lock(open.to(direction), AT_ONCE, libc::F_UNLCK, range));
        result.and_then(|value| unlocked.map(|()| value))
    }

    /// Locks `range` for writing.
    pub fn lock(&self, range: &Range<u64>) -> Result<()> {
        self.call("lock", |file| set_lock(file, WAITING, libc::F_WRLCK, range))
    }

    /// Locks `range` for writing, or answers false if another holds a lock there.
    pub fn try_lock(&self, range: &Range<u64>) -> Result<bool> {
        self.call("lock", |file| match set_lock(file, AT_ONCE, libc::F_WRLCK, range) {
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Ok(false)
            }
            locked => locked.map(|()| true),
        })
    }

    pub fn unlock(&self, range: &Range<u64>) -> Result<()> {
        self.call("unlock", |file| set_lock(file, AT_ONCE, libc::F_UNLCK, range))
    }
}

/// For a file that the Rust API drops without closing it. A failure gives the warning.
impl Drop for Storage {
    fn drop(&mut self) {
        if self.take_unsynced() {
            let _ = self.sync().and(self.close());
        }
    }
}

/// The outcome of a call to the C library that sets `errno`.
pub(super) fn checked(code: i32) -> io::Result<()> {
    if code == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Gives the first `size` bytes their space by writing them, and changes no data.
fn fill(file: &fs::File, path: &Path, size: u64) -> io::Result<()> {
    let (metadata, mut chunk) = (file.metadata()?, vec![0; FILL]);
    let pieces = |range: Range<u64>| {
        range.clone().step_by(FILL).map(move |at| (at, FILL.min((range.end - at) as usize)))
    };
    for (offset, len) in pieces(metadata.len()..size) {
        file.write_all_at(&chunk[..len], offset)?;
    }
    // Only reading tells holes from data, so those of a file that we may not read stay holes.
    let is_sparse = metadata.blocks() * (SECTOR as u64) < metadata.len();
    let Some(Ok(reader)) = is_sparse.then(|| fs::File::open(path)) else { return Ok(()) };
    if reader.metadata()?.ino() != metadata.ino() {
        return Ok(());
    }
    for (offset, len) in pieces(0..metadata.len().min(size)) {
        reader.read_exact_at(&mut chunk[..len], offset)?;
        if chunk[..len].chunks(SECTOR).any(|sector| sector.iter().all(|&byte| byte == 0)) {
            file.write_all_at(&chunk[..len], offset)?;
        }
    }
    Ok(())
}

/// The command for a lock that the open file owns, and for the older kind. That is all there is
/// before Linux 3.15, and is lost when the process closes any other descriptor of the file.
type LockCommands = [i32; 2];
const WAITING: LockCommands = [libc::F_OFD_SETLKW, libc::F_SETLKW];
const AT_ONCE: LockCommands = [libc::F_OFD_SETLK, libc::F_SETLK];

fn set_lock(
    file: &fs::File,
    [newer, older]: LockCommands,
    kind: i32,
    range: &Range<u64>,
) -> io::Result<()> {
    let lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start as i64,
        l_len: (range.end - range.start) as i64,
        l_pid: 0,
    };
    // SAFETY: these commands take a pointer to an `flock`, and only read it.
    let attempt = |command| checked(unsafe { libc::fcntl(file.as_raw_fd(), command, &lock) });
    match attempt(newer) {
        Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => attempt(older),
        result => result,
    }
}
