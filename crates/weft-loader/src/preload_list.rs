//! The value of `LD_PRELOAD`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::libraries::PRELOAD;

/// The loader splits the list at spaces and at colons.
pub fn entries(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    let entries = list.as_bytes().split(|byte| b" :".contains(byte));
    entries.filter(|entry| !entry.is_empty()).map(OsStr::from_bytes)
}

/// Whether an entry is the library of this or another install tree.
pub fn is_weft(entry: &OsStr) -> bool {
    Path::new(entry).file_name() == Path::new(PRELOAD).file_name()
}

/// `list` with aliases before it, and Weft's own library after it in place of any other tree's.
/// An alias has no symbols, so the user's libraries keep their precedence.
pub fn surround<'a>(
    aliases: impl Iterator<Item = &'a Path>,
    list: &'a OsStr,
    ours: Option<&'a Path>,
) -> OsString {
    let others = entries(list).filter(|entry| !is_weft(entry));
    let all = aliases.map(Path::as_os_str).chain(others).chain(ours.map(entry_for));
    all.collect::<Vec<_>>().join(OsStr::new(":"))
}

/// A path with a space gives way to the file's name, which `LD_LIBRARY_PATH` must then lead to.
pub fn entry_for(path: &Path) -> &OsStr {
    let has_space = path.as_os_str().as_bytes().contains(&b' ');
    path.file_name().filter(|_| has_space).unwrap_or(path.as_os_str())
}
