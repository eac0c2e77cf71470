//! The install tree that a process belongs to. It is found from where the code was loaded, so the
//! tree can be moved.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The `weft` program, under the prefix.
pub const PROGRAM: &str = "bin/weft";

/// The site's settings, under the prefix. No install writes this file.
pub const SETTINGS: &str = "etc/weft/settings.conf";

/// Names the tree for a Rust program, which has Weft linked into it. `mpirun` and `weft env` set it.
pub const HOME: &str = "WEFT_HOME";

/// The prefix of the tree that holds this code, or else the value of [`HOME`].
pub fn prefix(home: Option<impl Into<PathBuf>>) -> Option<PathBuf> {
    let holder = || {
        let file = own_file()?;
        // The file is in `bin`, `lib` or `lib/weft/ABI`.
        let mut prefixes = [2, 4].into_iter().filter_map(|depth| file.ancestors().nth(depth));
        prefixes.find(|prefix| prefix.join(PROGRAM).is_file()).map(Path::to_owned)
    };
    holder().or(home.map(Into::into))
}

/// The `weft` program that matches this process.
pub fn program() -> Option<PathBuf> {
    let home = std::env::var_os(HOME).filter(|home| !home.is_empty());
    prefix(home).map(|prefix| prefix.join(PROGRAM))
}

/// The library or the `weft` program that this code is in. A user's program says nothing of the tree.
fn own_file() -> Option<PathBuf> {
    // SAFETY: `getauxval` has no preconditions.
    let in_program = unsafe { libc::getauxval(libc::AT_PHDR) };
    let (own, program) = (object_at(own_file as *const c_void), object_at(in_program as _));
    // The loader knows a program only by the name that it was run as.
    if own.dli_fname.is_null() || own.dli_fbase == program.dli_fbase {
        return std::env::current_exe().ok().filter(|program| program.ends_with(PROGRAM));
    }
    // SAFETY: the name is a C string that lives as long as this library.
    let name = unsafe { CStr::from_ptr(own.dli_fname) };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}

/// All null if the loader knows of none.
fn object_at(address: *const c_void) -> libc::Dl_info {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` does not read from the address.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info
    }
}
