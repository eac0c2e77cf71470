//! The start of a process. By now the loader has mapped its libraries, but none has run. If another
//! MPI is among them, the process starts again with aliases in `LD_PRELOAD`.

use std::cell::LazyCell;
use std::ffi::{OsStr, OsString, c_char, c_int};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use weft_loader::{
    Alias, Binary, Libraries, LibraryName, Loaded, Refusal, Refused, Replacement, preload_list,
};

use crate::environment::{Environment, Strings};
use crate::{exec, libraries, own_path, program, refuse};

/// `LD_LIBRARY_PATH` as the loader read it. Later changes do not count.
pub static LIBRARY_PATH: OnceLock<&'static OsStr> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings, Strings) = start;

unsafe extern "C" fn start(_: c_int, arguments: Strings, variables: Strings) {
    // SAFETY: glibc passes a constructor the environment, whose strings are never freed.
    let environment = unsafe { Environment::new(variables) };
    LIBRARY_PATH.get_or_init(|| environment.get("LD_LIBRARY_PATH").unwrap_or_default());
    let list = environment.get("LD_PRELOAD").unwrap_or_default();
    let alias_count = preload_list::entries(list).filter(|entry| Alias::is_at(entry)).count();
    let libraries = libraries(own_path());
    exec::prepare();

    // After `weft env` every command of a shell comes here, and only ranks are worth the reading.
    let executable: Executable = LazyCell::new(|| Binary::read(&program()));
    if environment.is_in_job()
        && let Some(binary) = &*executable
    {
        binary.check_not_static(libraries).unwrap_or_else(|why| refuse(why.of(&program())));
    }
    let mpi =
        Mpi::in_process(libraries, list, &executable).unwrap_or_else(|refused| refuse(refused));
    let missing = mpi.wanted.iter().filter(|wanted| !mpi.aliased.contains(&wanted.name));
    let missing: Vec<_> = missing.cloned().collect();
    match mpi.foreign {
        Some(file) if missing.is_empty() || mpi.aliased.len() < alias_count => {
            refuse(Refusal::NotReplaced(file.display().to_string()).of(&program()))
        }
        Some(_) => re_exec(&missing, arguments, environment),
        // A tool on the way to the program, such as valgrind's launcher, hands the aliases on.
        None if alias_count > 0 && !mpi.wanted.is_empty() => {
            let shorter = withdraw_aliases(list);
            // SAFETY: the kernel made the environment writable, and `list` is not read again.
            unsafe { environment.shorten("LD_PRELOAD", &shorter) };
        }
        None => {}
    }
}

/// The program's file, which is mapped once and only if a check needs it.
type Executable = LazyCell<Option<Binary>>;

/// What a process has of MPI.
#[derive(Default)]
struct Mpi {
    /// Each name that it asked for and that Weft has a replacement for.
    wanted: Vec<Replacement>,
    /// The names that aliases have taken.
    aliased: Vec<OsString>,
    /// A library that it got in place of that replacement.
    foreign: Option<PathBuf>,
}

impl Mpi {
    fn in_process(
        libraries: Libraries,
        preloads: &OsStr,
        executable: &Executable,
    ) -> Result<Self, Refused> {
        let is_mpi = |name: &OsStr| LibraryName::of(name).is_some_and(LibraryName::suggests_mpi);
        let mut names: Vec<OsString> =
            preload_list::entries(preloads).filter(|name| is_mpi(name)).map(Into::into).collect();
        let mut mpi = Self::default();
        let mut examine = |object: Loaded| {
            let (path, name) = (object.path(), LibraryName::of(object.path().as_os_str()));
            if Alias::is_at(path.as_os_str()) {
                mpi.aliased.extend(object.soname().map(OsStr::to_owned));
                return Ok(());
            }
            if let Some(name) = name.filter(|&name| libraries.replacement_for(name).is_some()) {
                // Open MPI's runtime does no harm by itself.
                if name.suggests_mpi() && !libraries.is_own(name, path) {
                    mpi.foreign = Some(path.to_owned());
                }
                return Ok(());
            }
            let uses_mpi = object.needed().any(is_mpi);
            if !uses_mpi && !name.is_some_and(LibraryName::mentions_mpi) {
                return Ok(());
            }
            names.extend(object.needed().filter(|_| uses_mpi).map(OsStr::to_owned));
            let (path, binary) =
                if path == "" { (&*program(), &**executable) } else { (path, &Binary::read(path)) };
            let Some(binary) = binary else { return Ok(()) };
            let checked = binary.check(libraries).and_then(|()| binary.check_is_no_mpi(path));
            checked.map_err(|refusal| refusal.of(path))
        };
        Loaded::find_map(|object| examine(object).err()).map_or(Ok(()), Err)?;
        names.sort();
        names.dedup();
        mpi.wanted.extend(names.into_iter().filter_map(|name| {
            Some(Replacement { file: libraries.replacement_for(LibraryName::of(&name)?)?, name })
        }));
        Ok(mpi)
    }
}

fn re_exec(replacements: &[Replacement], arguments: Strings, environment: Environment) -> ! {
    let program = program();
    let path = [program.as_os_str().as_bytes(), b"\0"].concat();
    // SAFETY: no precondition. The entry is zero if the loader itself was run as the program.
    let is_run_by_loader = unsafe { libc::getauxval(libc::AT_BASE) } == 0;
    // The loader has then taken its own arguments off the list.
    let line = if is_run_by_loader { command_line() } else { Vec::new() };
    let words = line.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast::<c_char>());
    let words: Vec<_> = words.chain([std::ptr::null()]).collect();
    let arguments = if is_run_by_loader { words.as_ptr() } else { arguments };

    weft_valgrind::follow_exec();
    let failure = exec::with_aliases(replacements, own_path(), environment, |variables| {
        // SAFETY: `path` ends with a NUL, and both lists end with a null pointer and outlive the
        // call.
        unsafe { libc::syscall(libc::SYS_execve, path.as_ptr(), arguments, variables) };
        std::io::Error::last_os_error()
    });
    refuse(Refusal::NoAlias(failure.unwrap_or_else(Into::into).to_string()).of(&program))
}

fn command_line() -> Vec<u8> {
    let (mut line, mut piece) = (Vec::new(), [0; 4096]);
    if let Ok(file) = rustix::fs::open("/proc/self/cmdline", OFlags::CLOEXEC, Mode::empty()) {
        while let Ok(len @ 1..) = rustix::io::read(&file, &mut piece) {
            line.extend(&piece[..len]);
        }
    }
    line
}

/// Keeps the aliases from children, and returns `list` without them. A child may want another ABI, or
/// outlive the process that holds them.
fn withdraw_aliases(list: &OsStr) -> OsString {
    let (aliases, others): (Vec<_>, Vec<_>) =
        preload_list::entries(list).partition(|entry| Alias::is_at(entry));
    for descriptor in aliases.into_iter().filter_map(|at| Alias::own_descriptor(Path::new(at))) {
        // SAFETY: the loader has just read the alias through this descriptor.
        let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
        let _ = rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC);
    }
    others.join(OsStr::new(":"))
}
