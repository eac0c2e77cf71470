//! Before `dlopen` loads a library, the aliases that it and its dependencies need are loaded.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use weft_loader::{
    Alias, Libraries, LibraryName, Loaded, Refusal, Refused, Replacement, Search, SearchPaths,
    WITHOUT_VERSION,
};

use crate::start::LIBRARY_PATH;
use crate::{Next, libraries, own_path, program, refuse};

static DLOPEN: Next = Next::named("dlopen");

/// Returns the real `dlopen`, which the exported one then jumps to.
///
/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn prepare(name: *const c_char, flags: c_int, caller: usize) -> *mut c_void {
    if !name.is_null() && flags & libc::RTLD_NOLOAD == 0 {
        // SAFETY: `name` is not null, and `dlopen`, whose argument it is, takes a C string.
        let name = OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes());
        for replacement in replacements(name, caller).unwrap_or_else(|refused| refuse(refused)) {
            load(&replacement).unwrap_or_else(|why| refuse(Refusal::NoAlias(why).of(&program())));
        }
    }
    DLOPEN.get()
}

fn replacements(name: &OsStr, caller: usize) -> Result<Vec<Replacement>, Refused> {
    let is_known = |object: Loaded| object.path() == name || object.soname() == Some(name);
    if name.is_empty() || Loaded::find_map(|object| is_known(object).then_some(())).is_some() {
        return Ok(Vec::new());
    }
    let mut loaded = BTreeSet::<OsString>::new();
    let (mut of_program, mut of_caller) = (None, None);
    Loaded::for_each(|object| {
        loaded.extend(object.soname().map(Into::into));
        let folders =
            of_program.get_or_insert_with(|| object.folders(&program(), &SearchPaths::default()));
        if object.path() != "" && object.addresses().contains(&caller) {
            of_caller = Some(object.folders(object.path(), folders));
        }
    });
    let of_program = of_program.unwrap_or_default();
    let of_caller = of_caller.as_ref().unwrap_or(&of_program);

    let libraries = libraries(own_path());
    let any = (name == WITHOUT_VERSION).then(|| any_mpi(libraries, &loaded)).flatten();
    let library_path = LIBRARY_PATH.get().copied().unwrap_or_default();
    let search = Search::new(libraries, library_path, loaded);
    if let Some(any) = any.filter(|_| !search.finds(name, of_caller)) {
        return Ok(vec![any]);
    }
    search.for_library(name, of_caller, &of_program)
}

/// For a caller that takes whatever MPI the system has, as MPI.jl does: the ABI that the process
/// has, or else MPICH's. Not all such callers know the standard one.
fn any_mpi(libraries: Libraries, loaded: &BTreeSet<OsString>) -> Option<Replacement> {
    let present = ["libmpi.so.40", "libmpi_abi.so.1"].map(OsStr::new);
    let present = present.into_iter().find(|&soname| loaded.contains(soname));
    let file =
        libraries.replacement_for(LibraryName::of(present.unwrap_or("libmpi.so.12".as_ref()))?)?;
    Some(Replacement { name: WITHOUT_VERSION.into(), file })
}

fn load(replacement: &Replacement) -> Result<(), String> {
    let mut alias = Alias::new(replacement).map_err(|error| error.to_string())?;
    // A program may close descriptors that it does not know, and their numbers then come back. The
    // loader would take the new alias for the old one.
    let is_taken = |path: &Path| {
        Loaded::find_map(|object| (object.path().as_os_str() == path.as_os_str()).then_some(()))
    };
    let mut passed_over = Vec::new();
    while is_taken(&alias.path).is_some() {
        let another = Alias::new(replacement).map_err(|error| error.to_string())?;
        passed_over.push(std::mem::replace(&mut alias, another));
    }
    let path = CString::new(alias.path.as_os_str().as_bytes()).unwrap_or_default();
    // The alias stays loaded, and a debugger may come to read it.
    let _ = alias.descriptor.into_raw_fd();
    type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: `dlopen` has this type, `path` is a C string, and after a failure `dlerror` is not
    // null.
    unsafe {
        let dlopen = std::mem::transmute::<*mut c_void, Dlopen>(DLOPEN.get());
        if dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE).is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
        }
    }
    Ok(())
}
