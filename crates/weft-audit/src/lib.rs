//! Named in `LD_AUDIT`, this library is told by glibc's loader of every library that a process looks
//! for (see `rtld-audit(7)`), and answers with Weft's wherever one is part of an MPI. That works where
//! `LD_LIBRARY_PATH` does not: against an old-style RPATH, a full path, a wheel's private copy, and a
//! script that resets the variable. It does not watch symbols, so calls cost nothing extra.

use std::ffi::{CStr, CString, c_char, c_long, c_uint};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use weft_loader::{AUDITOR, Binary, Libraries, LibraryName, Refusal};

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    _address: usize,
    name: *const c_char,
}

const PROGRAM: &str = "/proc/self/exe";

/// The tree that this library was loaded from.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` leaves its file name null or a C string.
    let file = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr((&raw const PREFIX).cast(), &mut info);
        text(info.dli_fname)
    };
    let depth = Path::new(AUDITOR).iter().count();
    file.ancestors().nth(depth).unwrap_or(Path::new("/")).to_owned()
});

/// Each path that was asked for, and the one that was given instead. The loader keeps the latter.
static REPLACED: Mutex<Vec<(PathBuf, CString)>> = Mutex::new(Vec::new());

fn libraries() -> Libraries<'static> {
    Libraries { prefix: &PREFIX }
}

/// # Safety
/// `pointer` is null, or a C string that outlives the result.
unsafe fn text<'a>(pointer: *const c_char) -> &'a Path {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the caller vouches for it.
    let bytes = if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() };
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

fn name_of(path: &Path) -> Option<LibraryName<'_>> {
    LibraryName::parse(path.file_name()?.to_str()?)
}

#[unsafe(no_mangle)]
extern "C" fn la_version(_newest: c_uint) -> c_uint {
    1
}

/// Called with the name that a binary lists or gives to `dlopen`, and then with each path tried.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    requester: *const *const LinkMap,
    _stage: c_uint,
) -> *const c_char {
    // SAFETY: the loader passes a C string, and a cookie that it set to the requester's map.
    let (wanted, requester) = unsafe { (text(name), text((**requester).name)) };
    let Some(wanted_name) = name_of(wanted) else { return name };
    let stand_in = if wanted_name.is_open_mpi_runtime() {
        // Open MPI's own tools list these without an MPI, and keep the real ones.
        let requester = Binary::read(if requester == "" { Path::new(PROGRAM) } else { requester });
        libraries().stand_in(wanted_name).filter(|_| requester.mpi_libraries().next().is_some())
    } else if wanted_name.suggests_mpi() {
        // The program itself, which has no name here, has been checked already.
        if let Err(refusal) = Binary::read(requester).check(libraries()) {
            refuse(requester, &refusal);
        }
        libraries().stand_in(wanted_name).or_else(|| stand_in_by_soname(wanted))
    } else {
        None
    };
    let Some(Ok(path)) = stand_in.map(|path| CString::new(path.into_os_string().into_vec())) else {
        return name;
    };
    let answer = path.as_ptr();
    REPLACED.lock().unwrap_or_else(PoisonError::into_inner).push((wanted.to_owned(), path));
    answer
}

/// For a name such as `libmpi.so`: the caller expects the family of the file that it leads to.
fn stand_in_by_soname(path: &Path) -> Option<PathBuf> {
    let is_a_path = path.parent().is_some_and(|folder| folder != "");
    let soname = is_a_path.then(|| Binary::read(path))?.soname?;
    libraries().stand_in(LibraryName::parse(&soname)?)
}

/// Called for the program, and then for each library, before any of their code runs.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: *const LinkMap, _namespace: c_long, _: *mut usize) -> c_uint {
    // SAFETY: the loader passes the object's map.
    let path = unsafe { text((*map).name) };
    let checked = if path == "" { check_program() } else { check_library(path) };
    if let Err(refusal) = checked {
        refuse(&std::fs::read_link(PROGRAM).unwrap_or_else(|_| PROGRAM.into()), &refusal);
    }
    0
}

fn check_program() -> Result<(), Refusal> {
    let program = Binary::read(Path::new(PROGRAM));
    program.check(libraries())?;
    // After `weft env` every command of a shell comes here, and only ranks are worth the reading.
    let ranks = ["PMI_RANK", "PMIX_RANK", "SLURM_STEP_ID"];
    if ranks.iter().any(|name| std::env::var_os(name).is_some()) {
        program.check_not_static(Path::new(PROGRAM), libraries())?;
    }
    Ok(())
}

fn check_library(path: &Path) -> Result<(), Refusal> {
    let Some(name) = name_of(path).filter(|name| name.stem.contains("mpi")) else { return Ok(()) };
    // A path that was replaced during a search keeps its name.
    let replaced = REPLACED.lock().unwrap_or_else(PoisonError::into_inner);
    let is_weft =
        libraries().stand_in(name).is_some() || replaced.iter().any(|(wanted, _)| wanted == path);
    if !is_weft && Binary::read(path).exports_an_mpi {
        return Err(Refusal::UnknownMpi(path.display().to_string()));
    }
    Ok(())
}

fn refuse(binary: &Path, refusal: &Refusal) -> ! {
    let message = format!("error: cannot run {} on Weft: {refusal}\n", binary.display());
    let _ = std::io::stderr().write_all(message.as_bytes());
    // SAFETY: no precondition. Exit handlers must not run inside the loader.
    unsafe { libc::_exit(Refusal::STATUS.into()) }
}
