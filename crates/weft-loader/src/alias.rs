//! Libraries that only give one of Weft's another name.
//!
//! Before it searches any folder, the loader looks for a loaded object whose soname is the wanted
//! name. An alias has that soname, no symbols, and Weft's library as its one dependency. So once it
//! is loaded, it beats an RPATH, a full path and a wheel's private copy alike.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use object::elf;
use rustix::fs::{self, MemfdFlags, Mode, OFlags};

use crate::binary::MACHINE;
use crate::files::read_link;

/// In an alias's path, and in no path that a user would write.
const MARK: &str = "/fd/./";

/// The largest page of either machine.
const SEGMENT_ALIGNMENT: u64 = 1 << 16;

/// A name by which the loader would find another MPI, and Weft's file in its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub name: OsString,
    pub file: PathBuf,
}

/// An alias in memory. Other processes of this user can load it for as long as it is open.
pub struct Alias {
    pub descriptor: OwnedFd,
    pub path: PathBuf,
}

impl Alias {
    pub fn new(replacement: &Replacement) -> rustix::io::Result<Self> {
        let unnamed = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let descriptor = fs::memfd_create("weft-alias", MemfdFlags::CLOEXEC)
            .or_else(|_| fs::open("/dev/shm", unnamed, Mode::RUSR))?;
        // The standard streams of a daemon may be closed, and reopened later.
        let descriptor = rustix::io::fcntl_dupfd_cloexec(descriptor, 3)?;
        rustix::io::write(&descriptor, &image(replacement))?;
        // With `self` in the path, a debugger would read a descriptor of its own.
        let process = read_link("/proc/self").ok_or(rustix::io::Errno::NOENT)?;
        let path = format!("/proc/{}{MARK}{}", process.display(), descriptor.as_raw_fd());
        Ok(Self { descriptor, path: path.into() })
    }

    pub fn is_at(path: &OsStr) -> bool {
        path.as_bytes().starts_with(b"/proc/")
            && memmem::find(path.as_bytes(), MARK.as_bytes()).is_some()
    }

    /// The descriptor behind an alias's path, if this process holds it.
    pub fn own_descriptor(path: &Path) -> Option<i32> {
        let own = Path::new("/proc").join(read_link("/proc/self")?);
        path.starts_with(own).then(|| path.file_name()?.to_str()?.parse().ok())?
    }
}

/// A shared object of one segment: the headers, the dynamic section, and the tables that it names.
fn image(Replacement { name, file }: &Replacement) -> Vec<u8> {
    const HEADERS: u64 = 64;
    const DYNAMIC: u64 = HEADERS + 3 * 56;
    const SYMBOLS: u64 = DYNAMIC + 8 * 16;
    const HASH: u64 = SYMBOLS + 24;
    const STRINGS: u64 = HASH + 16;
    let strings = [b"", name.as_bytes(), file.as_os_str().as_bytes(), b""].join(&0);
    let len = STRINGS + strings.len() as u64;

    let mut image = elf::ELFMAG.to_vec();
    image.extend([elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT]);
    image.resize(16, 0);
    image.extend([elf::ET_DYN, MACHINE, elf::EV_CURRENT.into(), 0].map(u16::to_le_bytes).concat());
    // No entry point, sections or flags; the sizes of the headers, and three program headers.
    image.extend([0, HEADERS, 0].map(u64::to_le_bytes).concat());
    image.extend([0, 0, HEADERS as u16, 56, 3, 64, 0, 0].map(u16::to_le_bytes).concat());
    for (kind, start, len, alignment) in [
        (elf::PT_LOAD, 0, len, SEGMENT_ALIGNMENT),
        (elf::PT_DYNAMIC, DYNAMIC, SYMBOLS - DYNAMIC, 8),
        // Without this the loader would make the stacks executable.
        (elf::PT_GNU_STACK, 0, 0, 16),
    ] {
        image.extend([kind, elf::PF_R | elf::PF_W].map(u32::to_le_bytes).concat());
        image.extend([start, start, start, len, len, alignment].map(u64::to_le_bytes).concat());
    }
    for (tag, value) in [
        (elf::DT_SONAME, 1),
        (elf::DT_NEEDED, 2 + name.len() as u64),
        (elf::DT_SYMTAB, SYMBOLS),
        (elf::DT_SYMENT, HASH - SYMBOLS),
        (elf::DT_HASH, HASH),
        (elf::DT_STRTAB, STRINGS),
        (elf::DT_STRSZ, strings.len() as u64),
        (elf::DT_NULL, 0),
    ] {
        image.extend([tag.into(), value].map(u64::to_le_bytes).concat());
    }
    // The null symbol, and a hash table of one empty bucket.
    image.resize(HASH as usize, 0);
    image.extend([1, 1, 0, 0].map(u32::to_le_bytes).concat());
    image.extend(strings);
    image
}
