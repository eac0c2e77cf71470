//! Two of Weft's libraries in one process.
//!
//! They have the same function names, different handles and a state each, so they cannot serve one
//! job together. That does no harm while the second lies idle. It ends the job once the second is
//! called, or once the loader would send its callers to the first.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;

use weft_loader::{LibraryName, Loaded};

/// Each library's soname, and the MPI that it stands for.
const ABIS: [(&str, &str); 3] =
    [("libmpi_abi.so.1", "Weft"), ("libmpi.so.12", "MPICH"), ("libmpi.so.40", "Open MPI")];

const EXPORT: &CStr = c"weft_library";

/// What the libraries may ask of each other.
#[repr(C)]
struct Interface {
    has_started: extern "C" fn() -> bool,
    /// The definition of `EXPORT` that it sees. Its callers' MPI functions come from the same file.
    first_in_scope: extern "C" fn() -> *mut c_void,
    end_job: unsafe extern "C" fn(*const u8, usize) -> !,
}

#[unsafe(no_mangle)]
extern "C" fn weft_library() -> &'static Interface {
    extern "C" fn has_started() -> bool {
        crate::runtime::started().is_some()
    }
    extern "C" fn first_in_scope() -> *mut c_void {
        // SAFETY: the name is a C string. `dlsym` takes the scope from its return address, which a
        // tail call would make another library's.
        std::hint::black_box(unsafe { libc::dlsym(libc::RTLD_DEFAULT, EXPORT.as_ptr()) })
    }
    unsafe extern "C" fn end_job(text: *const u8, len: usize) -> ! {
        // SAFETY: `check` passes the parts of a string.
        crate::error::abort(
            1,
            &String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text, len) }),
        )
    }
    &Interface { has_started, first_in_scope, end_job }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        check(Occasion::LoadedOrStarted);
    }
    on_load
};

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    LoadedOrStarted,
    /// This library has not started, and has been asked to, or for something that needs it to.
    Called,
}

struct Library {
    soname: &'static str,
    built_for: &'static str,
    export: usize,
    is_this: bool,
}

impl Library {
    fn all() -> Vec<Self> {
        // A heap profiler's `malloc` takes its unwinder's lock and then the loader's. So to allocate
        // under the loader's lock can deadlock with another thread.
        let mut all = Vec::with_capacity(ABIS.len());
        Loaded::for_each(|object| {
            let abi = ABIS.iter().find(|(soname, _)| object.soname() == Some(OsStr::new(soname)));
            let export = abi.and_then(|_| object.definition(EXPORT.to_str().ok()?));
            if let (Some(&(soname, built_for)), Some(export)) = (abi, export) {
                let is_this = object.addresses().contains(&(&raw const ON_LOAD).addr());
                all.push(Self { soname, built_for, export, is_this });
            }
        });
        all
    }

    fn interface(&self) -> &'static Interface {
        // SAFETY: this is a library's `weft_library`, and Weft is never unloaded.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn() -> &'static Interface>(self.export)()
        }
    }

    /// The objects that list this library under any of its names, and call MPI.
    fn callers(&self) -> Vec<String> {
        let is_this_abi = |name: LibraryName| match (name.stem, name.version) {
            ("libmpi_abi", _) => self.soname == ABIS[0].0,
            ("libmpi" | "libmpifort", Some(0)) | (_, Some(12)) => self.soname == ABIS[1].0,
            (_, version) => version == Some(40) && self.soname == ABIS[2].0,
        };
        let is_mpi_function =
            |name: &[u8]| name.len() > 4 && name[..4].eq_ignore_ascii_case(b"MPI_");
        let mut callers = Vec::new();
        Loaded::for_each(|object| {
            let mut names = object.needed().filter_map(LibraryName::of);
            if names.any(|name| name.suggests_mpi() && is_this_abi(name))
                && object.imports().any(is_mpi_function)
            {
                let path = object.path().as_os_str();
                let shown = path.as_bytes().escape_ascii().to_string();
                callers.push(if path.is_empty() { "the program".to_owned() } else { shown });
            }
        });
        callers
    }

    fn describe(&self) -> String {
        const MOST_NAMED: usize = 3;
        let mut callers = self.callers();
        if callers.len() > MOST_NAMED {
            let more = callers.drain(MOST_NAMED..).count();
            callers.push(format!("{more} more"));
        }
        let callers =
            if callers.is_empty() { "a call of dlopen".into() } else { callers.join(", ") };
        format!("\n  loaded   {}, the ABI of {}, for {callers}", self.soname, self.built_for)
    }
}

/// Ends the job if another ABI's library is in the way.
#[cold]
pub fn check(occasion: Occasion) {
    let all = Library::all();
    let started = all.iter().find(|library| (library.interface().has_started)());
    let Some(started) = started.filter(|_| all.len() > 1) else { return };
    let is_shadowed = |library: &Library| {
        let first = (library.interface().first_in_scope)().addr();
        first != library.export && first != 0 && !library.callers().is_empty()
    };
    if occasion == Occasion::Called && !started.is_this || all.iter().any(is_shadowed) {
        let text = explain(&all);
        // SAFETY: the parts of a string. The library that has joined the job reports once for it.
        unsafe { (started.interface().end_job)(text.as_ptr(), text.len()) }
    }
}

/// A likely cause of a handle that makes no sense.
#[cold]
pub fn explanation() -> Option<String> {
    let all = Library::all();
    (all.len() > 1).then(|| explain(&all))
}

fn explain(all: &[Library]) -> String {
    let libraries: String = all.iter().map(Library::describe).collect();
    let mut text = format!(
        "this process uses MPI through more than one ABI{libraries}\n  \
         fix      build them all with the compiler wrappers of one MPI; Weft runs any one, and its \
         own wrappers take --abi=openmpi or --abi=mpich"
    );
    if libraries.contains("mpi4py") {
        text += "\n           mpi4py's wheel follows MPI4PY_MPIABI=mpich or openmpi. For Weft's own \
                 wrappers, use `pip install --no-binary mpi4py mpi4py`";
    }
    text
}
