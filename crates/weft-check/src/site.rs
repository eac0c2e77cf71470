//! Call sites: which MPI function the program has called, and from where.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{hash, lock, python};

/// The same in every process that has the binary at the same path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId(pub(crate) u64);

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct Site {
    pub call: String,
    pub place: Place,
}

#[derive(Clone, Hash, Serialize, Deserialize)]
pub enum Place {
    /// The address is inside the call instruction, as the binary's own tables count it.
    Code { binary: OsString, address: u64 },
    /// A line of Python, as it is shown.
    Line(String),
}

impl Default for Site {
    fn default() -> Self {
        Self { call: "a call".to_owned(), place: Place::Line("?".to_owned()) }
    }
}

#[derive(Default)]
struct Sites {
    /// Each with whether the caller is mpi4py.
    by_caller: HashMap<(&'static str, usize), (SiteId, bool)>,
    by_id: HashMap<SiteId, Site>,
}

static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("") };
}

/// Names the MPI function that this thread has just entered.
pub fn enter_call(name: &'static str) {
    CALL.set(name);
}

pub fn current_call() -> &'static str {
    CALL.get()
}

/// The site of the call that this thread is in.
pub fn here() -> SiteId {
    let (call, caller) = (current_call(), caller());
    let known = lock(&SITES).by_caller.get(&(call, caller)).copied();
    let (id, is_in_mpi4py) = known.unwrap_or_else(|| {
        let Segment { binary, bias, .. } = Segment::holding(caller);
        let is_in_mpi4py = Path::new(&binary).parent().is_some_and(|it| it.ends_with("mpi4py"));
        let id = add(call, Place::Code { binary, address: caller.wrapping_sub(bias) as u64 });
        lock(&SITES).by_caller.insert((call, caller), (id, is_in_mpi4py));
        (id, is_in_mpi4py)
    });
    is_in_mpi4py
        .then(python::current_line)
        .flatten()
        .map_or(id, |line| add(call, Place::Line(line)))
}

fn add(call: &str, place: Place) -> SiteId {
    let site = Site { call: call.to_owned(), place };
    let id = SiteId(hash(&site));
    lock(&SITES).by_id.entry(id).or_insert(site);
    id
}

/// `None` unless this process has made a call there.
pub fn find(id: SiteId) -> Option<Site> {
    lock(&SITES).by_id.get(&id).cloned()
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// An address in the innermost call instruction that is not in the MPI library, or else zero.
fn caller() -> usize {
    static LIBRARY: LazyLock<Range<usize>> =
        LazyLock::new(|| Segment::holding(caller as *const () as usize).range);

    unsafe extern "C" fn visit(frame: *mut c_void, found: *mut c_void) -> c_int {
        // SAFETY: the unwinder has passed the frame, and `found` is the variable below.
        unsafe {
            let address = _Unwind_GetIP(frame).saturating_sub(1);
            if LIBRARY.contains(&address) {
                return 0;
            }
            found.cast::<usize>().write(address);
        }
        1
    }

    LazyLock::force(&LIBRARY);
    let mut found = 0usize;
    // SAFETY: `visit` takes its argument for a `usize`, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found
}

/// A loaded part of a binary.
#[derive(Default)]
struct Segment {
    range: Range<usize>,
    binary: OsString,
    /// What the loader has added to the binary's addresses.
    bias: usize,
}

impl Segment {
    /// Its range is empty, and it has no binary, if no file holds `address`.
    fn holding(address: usize) -> Self {
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            found: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a binary with its headers and its name, and `found` is
            // the variable below.
            let (info, found) = unsafe { (&*info, &mut *found.cast::<Segment>()) };
            // SAFETY: as above.
            let (headers, name) = unsafe {
                let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                (headers, CStr::from_ptr(info.dlpi_name))
            };
            let bias = info.dlpi_addr as usize;
            let mut ranges = headers.iter().filter(|it| it.p_type == libc::PT_LOAD).map(|it| {
                let start = bias.wrapping_add(it.p_vaddr as usize);
                start..start + it.p_memsz as usize
            });
            let Some(range) = ranges.find(|it| it.contains(&found.range.start)) else { return 0 };
            *found = Segment { range, binary: OsStr::from_bytes(name.to_bytes()).into(), bias };
            1
        }

        let mut found = Self { range: address..address, ..Self::default() };
        // SAFETY: `visit` takes its argument for a `Segment`, which outlives the call.
        if unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) } != 0 {
            // The program itself has no name, and a library's may be relative.
            let path = match found.binary.is_empty() {
                true => std::env::current_exe(),
                false => std::path::absolute(&found.binary),
            };
            found.binary = path.unwrap_or_default().into();
        }
        found
    }
}
