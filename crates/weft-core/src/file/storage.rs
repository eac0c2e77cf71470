//! One process's descriptor of a file. Every failure of a system call becomes an error class here.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};

use rustix::fs::Advice;

use super::mode::{Access, Direction};
use crate::mutex::lock;
use crate::{Error, ErrorClass, Result, error};

/// Programs written for ROMIO put these before a name to choose its driver.
const DRIVER_PREFIXES: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"];

/// What `statfs` calls ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

/// Whether and how opening may make the file.
#[derive(Clone, Copy)]
pub(super) enum Creation {
    Never,
    IfMissing { permissions: u32 },
    Always { permissions: u32 },
}

pub(super) struct Storage {
    /// `None` once closed.
    file: RwLock<Option<fs::File>>,
    /// Absolute, because the program may change directory before the file is deleted.
    path: PathBuf,
    unsynced: AtomicBool,
    /// Threads share the descriptor's locks, so they must take turns to hold them.
    locker: Mutex<()>,
}

pub fn delete(name: &Path) -> Result<()> {
    let path = resolve(name)?;
    fs::remove_file(&path).map_err(|cause| failure("delete", &path, cause))
}

fn resolve(name: &Path) -> Result<PathBuf> {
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
    Error::new(class, format!("cannot {verb} {}: {cause}", path.display()))
}

impl Storage {
    pub fn open(name: &Path, access: Access, creation: Creation) -> Result<Self> {
        let path = resolve(name)?;
        let mut options = OpenOptions::new();
        options.read(access != Access::WriteOnly).write(access != Access::ReadOnly);
        match creation {
            Creation::Never => &mut options,
            Creation::IfMissing { permissions } => options.create(true).mode(permissions),
            Creation::Always { permissions } => options.create_new(true).mode(permissions),
        };
        let opened = options.open(&path).and_then(|file| match file.metadata()?.is_dir() {
            true => Err(io::Error::from_raw_os_error(libc::EISDIR)),
            false => Ok(file),
        });
        let file = RwLock::new(Some(opened.map_err(|cause| failure("open", &path, cause))?));
        Ok(Self { file, path, unsynced: AtomicBool::new(false), locker: Mutex::new(()) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a system call, again if a signal interrupts it.
    fn call<T>(&self, verb: &str, mut call: impl FnMut(&fs::File) -> io::Result<T>) -> Result<T> {
        let file = self.file.read().unwrap();
        let file =
            file.as_ref().ok_or_else(|| error!(File, "{} is closed", self.path.display()))?;
        loop {
            match call(file) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map_err(|cause| failure(verb, &self.path, cause)),
            }
        }
    }

    fn file_system(&self) -> Result<u32> {
        self.call("examine", |file| Ok(rustix::fs::fstatfs(file)?.f_type as u32))
    }

    pub fn is_on_nfs(&self) -> bool {
        self.file_system() == Ok(rustix::fs::NFS_SUPER_MAGIC as u32)
    }

    /// Whether a write that has returned has its space, and is visible to every reader.
    pub fn is_local(&self) -> bool {
        self.file_system().is_ok_and(|kind| LOCAL_FILE_SYSTEMS.contains(&kind))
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
        let written = self.call("write", |file| file.write_all_at(bytes, offset));
        self.unsynced.store(true, Relaxed);
        written
    }

    pub fn size(&self) -> Result<u64> {
        self.call("examine", |file| Ok(file.metadata()?.len()))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.unsynced.store(true, Relaxed);
        self.call("resize", |file| file.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.unsynced.store(true, Relaxed);
        // The C library's, because it writes zeros where the file system cannot reserve space.
        self.call("preallocate", |file| {
            // SAFETY: the call takes no pointers, and the descriptor is open.
            match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, size as i64) } {
                0 => Ok(()),
                code => Err(io::Error::from_raw_os_error(code)),
            }
        })
    }

    pub fn advise(&self, advice: Advice) {
        // Advice that the file system refuses changes nothing.
        let _ = self.call("advise", |file| Ok(rustix::fs::fadvise(file, 0, None, advice)?));
    }

    pub fn sync(&self) -> Result<()> {
        if !self.unsynced.swap(false, Relaxed) {
            return Ok(());
        }
        self.call("sync", |file| match file.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => result,
        })
    }

    /// Network file systems report delayed write errors here, which dropping would discard.
    pub fn close(&self) -> Result<()> {
        let Some(file) = self.file.write().unwrap().take() else { return Ok(()) };
        // SAFETY: the descriptor is ours, and is not used again.
        match unsafe { libc::close(file.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(failure("close", &self.path, io::Error::last_os_error())),
        }
    }

    /// Runs `work` with a non-empty `range` locked against other processes and threads. `work`
    /// must not wait for a message: another rank may be blocked here, and not making progress.
    pub fn locked<T>(
        &self,
        direction: Direction,
        range: Range<u64>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _turn = lock(&self.locker);
        let kind = if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK };
        self.call("lock", |file| set_lock(file, kind, &range)).map_err(|cause| {
            let reason =
                "atomic mode, shared pointers and NFS need fcntl locks; see the mount's options";
            Error::new(cause.class(), format!("{} ({reason})", cause.message()))
        })?;
        let result = work();
        let unlocked = self.call("unlock", |file| set_lock(file, libc::F_UNLCK, &range));
        result.and_then(|value| unlocked.map(|()| value))
    }
}

/// Prefers a lock owned by the open file: the older kind is lost when the process closes any
/// other descriptor of the same file.
fn set_lock(file: &fs::File, kind: i32, range: &Range<u64>) -> io::Result<()> {
    let lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start as i64,
        l_len: (range.end - range.start) as i64,
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to an `flock`, and only read it.
    let attempt = |command| match unsafe { libc::fcntl(file.as_raw_fd(), command, &lock) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    match attempt(libc::F_OFD_SETLKW) {
        Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => attempt(libc::F_SETLKW),
        result => result,
    }
}
