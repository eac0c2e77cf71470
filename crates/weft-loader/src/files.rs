//! Files, read by bare system calls. `weft-preload` runs before the libraries that wrap libc's
//! functions, such as sanitizers and I/O profilers, are ready for a call.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

/// The contents of a regular file.
pub(crate) struct Mapped(*mut [u8]);

impl Mapped {
    pub fn open(path: &Path) -> Option<Self> {
        // Opening a pipe would wait for a writer.
        let stat = fs::stat(path).ok()?;
        (FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile).then_some(())?;
        let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let (len, anywhere) = (fs::fstat(&file).ok()?.st_size as usize, std::ptr::null_mut());
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let start = unsafe { mm::mmap(anywhere, len, ProtFlags::READ, MapFlags::PRIVATE, file, 0) };
        Some(Self(std::ptr::slice_from_raw_parts_mut(start.ok()?.cast(), len)))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lasts as long as `self`. Like the loader, this trusts that nobody
        // rewrites a binary in place.
        unsafe { &*self.0 }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and no borrow of it is left.
        let _ = unsafe { mm::munmap(self.0.cast(), self.0.len()) };
    }
}

pub(crate) fn exists(path: &Path) -> bool {
    fs::stat(path).is_ok()
}

pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::stat(path).map(|stat| (stat.st_dev, stat.st_ino));
    identity(one).is_ok_and(|one| identity(other) == Ok(one))
}

pub fn read_link(path: impl AsRef<Path>) -> Option<PathBuf> {
    let target = fs::readlink(path.as_ref(), Vec::new()).ok()?;
    Some(OsString::from_vec(target.into_bytes()).into())
}

/// The absolute path with no links in it.
pub(crate) fn real_path(path: &Path) -> Option<PathBuf> {
    let file = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
