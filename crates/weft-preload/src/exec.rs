//! A script within a job starts a program. It may have overwritten `LD_PRELOAD`, so this library
//! goes back in; only an empty or missing variable says that it is not wanted. The program also gets
//! its aliases at once: it then starts only once, and even where the other MPI would not load.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::Access;
use rustix::io::FdFlags;
use weft_loader::{Alias, Replacement, Search, preload_list};

use crate::environment::{Environment, Strings};
use crate::{Next, libraries, own_path, refuse};

unsafe extern "C" {
    static environ: Strings;
}

static EXECVE: Next = Next::named("execve");
static EXECVPE: Next = Next::named("execvpe");

/// After `fork` the loader cannot be asked anything: another thread may have held its lock.
static OWN_PATH: OnceLock<&'static Path> = OnceLock::new();

/// Asks beforehand.
pub fn prepare() {
    OWN_PATH.get_or_init(own_path);
    EXECVE.get();
    EXECVPE.get();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: this is `execve`, so POSIX makes these a C string and two null-terminated lists.
    unsafe { exec(&EXECVE, path, arguments, variables) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: POSIX makes these a C string and a null-terminated list, and `environ` is such a list.
    unsafe { exec(&EXECVE, path, arguments, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: POSIX makes these a C string and a null-terminated list, and `environ` is such a list.
    unsafe { exec(&EXECVPE, name, arguments, environ) }
}

/// # Safety
/// The arguments must be those of `execve`.
unsafe fn exec(next: &Next, name: *const c_char, arguments: Strings, variables: Strings) -> c_int {
    type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
    // SAFETY: libc has both functions, with this type.
    let run = |variables| unsafe {
        std::mem::transmute::<*mut libc::c_void, Exec>(next.get())(name, arguments, variables)
    };
    // SAFETY: `execve` takes a null-terminated list or null, which outlives this call.
    let environment = unsafe { Environment::new(variables) };
    let list = environment.get("LD_PRELOAD").unwrap_or_default();
    let Some(&ours) = OWN_PATH.get().filter(|_| !list.is_empty() && environment.is_in_job()) else {
        return run(variables);
    };
    // SAFETY: the first argument of `execve` is a C string, which outlives this call.
    let name = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()));
    let program = if std::ptr::eq(next, &EXECVPE) { find(name, environment) } else { name.into() };
    let library_path = environment.get("LD_LIBRARY_PATH").unwrap_or_default();
    let search = Search::new(libraries(ours), library_path, BTreeSet::new());
    let replacements = search.for_program(&program, preload_list::entries(list));
    let replacements = replacements.unwrap_or_else(|refused| refuse(refused));
    // After `vfork`, what is still allocated at the `exec` is lost to the parent.
    drop(program);
    if replacements.is_empty() && preload_list::entries(list).any(preload_list::is_weft) {
        return run(variables);
    }
    with_aliases(&replacements, ours, environment, run).unwrap_or_else(|_| run(variables))
}

/// The file that `execvp` will run.
fn find(name: &Path, environment: Environment) -> PathBuf {
    let is_path = name.as_os_str().as_bytes().contains(&b'/');
    let folders = environment.get("PATH").filter(|_| !is_path).map(std::env::split_paths);
    let mut files = folders.into_iter().flatten().map(|folder| folder.join(name));
    files.find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok()).unwrap_or(name.into())
}

/// Calls `exec` with an environment that preloads this library and the aliases.
pub fn with_aliases<T>(
    replacements: &[Replacement],
    ours: &Path,
    environment: Environment,
    exec: impl FnOnce(Strings) -> T,
) -> rustix::io::Result<T> {
    let aliases = replacements.iter().map(Alias::new).collect::<Result<Vec<_>, _>>()?;
    for alias in &aliases {
        rustix::io::fcntl_setfd(&alias.descriptor, FdFlags::empty())?;
    }
    let list = environment.get("LD_PRELOAD").unwrap_or_default();
    let list = preload_list::surround(aliases.iter().map(|alias| &*alias.path), list, Some(ours));
    Ok(environment.with_preloads(&list, exec))
}
