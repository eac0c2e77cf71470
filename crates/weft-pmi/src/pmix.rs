//! PMIx, through the launcher's own library: its wire format is private to that library.
//!
//! The layouts and numbers here are those of `pmix_common.h`, fixed by the PMIx standard's ABI.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::channel::Scope;
use crate::error::PmiError;
use crate::layout::Layout;
use crate::mapping::Mapping;
use crate::rank_info::RankInfo;

const LIBRARY: &str = "libpmix.so.2";
const RANK_WILDCARD: u32 = u32::MAX - 1;
const SCOPE_LOCAL: u8 = 1;
const SCOPE_GLOBAL: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    signed: c_int,
    text: *mut c_char,
    bytes: Bytes,
    /// The size of the largest member that is not used here.
    whole: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Bytes {
    start: *mut u8,
    len: usize,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    directives: u32,
    value: Value,
}

impl Info {
    fn flag(name: &str) -> Self {
        let (mut key, mut data) = ([0; 512], Data { whole: [0; 3] });
        key[..name.len()].copy_from_slice(name.as_bytes());
        data.flag = true;
        Self { key, directives: 0, value: Value { kind: BOOL, data } }
    }
}

enum Found {
    Number(u32),
    Text(String),
    Bytes(Vec<u8>),
    Other,
}

type Get =
    unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int;

#[derive(Debug)]
struct Functions {
    init: unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    get: Get,
    abort: unsafe extern "C" fn(c_int, *const c_char, *mut Proc, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Functions {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the library is the launcher's, its functions have the types above, and it is
        // never unloaded. Its symbols are global because its older plugins count on that.
        unsafe {
            let library = Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL)?;
            let functions = Self {
                init: *library.get(b"PMIx_Init")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                abort: *library.get(b"PMIx_Abort")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            };
            std::mem::forget(library);
            Ok(functions)
        }
    }
}

#[derive(Debug)]
pub(crate) struct Session {
    functions: Functions,
    me: Proc,
    /// Whether anything has been put since the last fence.
    has_news: bool,
}

impl Session {
    pub fn open() -> Result<(Self, RankInfo), PmiError> {
        let functions = Functions::load().map_err(|error| PmiError::NoPmix(error.to_string()))?;
        let mut me = Proc { namespace: [0; 256], rank: 0 };
        // SAFETY: `me` is writable, and no directives are given.
        let status = unsafe { (functions.init)(&mut me, null_mut(), 0) };
        let session = Self { functions, me, has_news: false };
        session.check("PMIx_Init", status).map_err(|error| PmiError::NoPmix(error.to_string()))?;

        let number = |rank, key| session.number(rank, key);
        let size = number(RANK_WILDCARD, c"pmix.job.size").filter(|&size| me.rank < size);
        let namespace = CStr::from_bytes_until_nul(&me.namespace).unwrap_or_default();
        let rank_info = RankInfo {
            rank: me.rank,
            size: size.ok_or_else(|| PmiError::NoPmix("it gives no job size".to_owned()))?,
            appnum: number(me.rank, c"pmix.appnum"),
            universe_size: number(RANK_WILDCARD, c"pmix.univ.size"),
            job_name: namespace.to_string_lossy().into_owned(),
            local_ranks: number(RANK_WILDCARD, c"pmix.local.size"),
            layout: None,
        };
        Ok((session, rank_info))
    }

    /// What the launcher may have said of `rank` at the start. It asks no other host.
    fn fact(&self, rank: u32, key: &CStr) -> Found {
        self.fetch(rank, key, &[Info::flag("pmix.optional")]).unwrap_or(Found::Other)
    }

    fn number(&self, rank: u32, key: &CStr) -> Option<u32> {
        if let Found::Number(number) = self.fact(rank, key) { Some(number) } else { None }
    }

    /// Slurm gives an ANL map. Open MPI's launchers give maps of nodes and processes, in a private
    /// encoding, from which the library derives each rank's host name. A node's number is known
    /// only on that node.
    pub fn find_layout(&self, size: u32) -> Option<Layout> {
        if let Found::Text(text) = self.fact(RANK_WILDCARD, c"pmix.anlmap")
            && let Some(mapping) = Mapping::parse(&text)
        {
            return Layout::new(&mapping, size);
        }
        let nodes = (0..size).map_while(|rank| match self.fact(rank, c"pmix.hname") {
            Found::Text(name) => Some(name),
            _ => None,
        });
        Layout::from_hosts(nodes).filter(|layout| layout.size() == size)
    }

    pub fn put(&mut self, key: &str, value: &[u8], scope: Scope) -> Result<(), PmiError> {
        let (key, mut copy) = (c_string(key), value.to_vec());
        let bytes = Bytes { start: copy.as_mut_ptr(), len: copy.len() };
        let mut value = Value { kind: BYTE_OBJECT, data: Data { bytes } };
        let scope = match scope {
            Scope::Host => SCOPE_LOCAL,
            Scope::Job => SCOPE_GLOBAL,
        };
        self.has_news = true;
        // SAFETY: the key and the bytes outlive the call, which copies them.
        self.check("PMIx_Put", unsafe { (self.functions.put)(scope, key.as_ptr(), &mut value) })
    }

    /// All ranks pass the same `collects`, which takes the new values to every host.
    pub fn fence(&mut self, collects: bool) -> Result<(), PmiError> {
        let collect = [Info::flag("pmix.collect")];
        if std::mem::take(&mut self.has_news) {
            // SAFETY: PMIx has been initialized.
            self.check("PMIx_Commit", unsafe { (self.functions.commit)() })?;
        }
        let (directives, count) = if collects { (collect.as_ptr(), 1) } else { (null(), 0) };
        let everyone = Proc { rank: RANK_WILDCARD, ..self.me };
        // SAFETY: each array has the length that is given with it.
        self.check("PMIx_Fence", unsafe { (self.functions.fence)(&everyone, 1, directives, count) })
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>, PmiError> {
        match self.fetch(rank, &c_string(key), &[])? {
            Found::Bytes(bytes) => Ok(bytes),
            _ => Err(PmiError::Missing(key.to_owned())),
        }
    }

    pub fn finalize(&self) -> Result<(), PmiError> {
        // SAFETY: no directives are given.
        self.check("PMIx_Finalize", unsafe { (self.functions.finalize)(null(), 0) })
    }

    pub fn abort(&self, code: i32) {
        // SAFETY: the text is a C string, and no list of processes means the whole job.
        unsafe { (self.functions.abort)(code, c"MPI_Abort".as_ptr(), null_mut(), 0) };
    }

    fn fetch(&self, rank: u32, key: &CStr, directives: &[Info]) -> Result<Found, PmiError> {
        let (owner, mut value) = (Proc { rank, ..self.me }, null_mut());
        let first = directives.first().map_or(null(), std::ptr::from_ref);
        // SAFETY: every pointer is valid for the call.
        self.check("PMIx_Get", unsafe {
            (self.functions.get)(&owner, key.as_ptr(), first, directives.len(), &mut value)
        })?;
        // SAFETY: a value that is not null is ours. Its kind says which member is set, and it and
        // its bytes come from `malloc`.
        unsafe {
            let found = match value.as_ref() {
                Some(Value { kind: UINT32, data }) => Found::Number(data.number),
                // The standard says unsigned, but Slurm stores the application number so.
                Some(Value { kind: INT, data }) => {
                    data.signed.try_into().map_or(Found::Other, Found::Number)
                }
                Some(Value { kind: STRING, data }) if !data.text.is_null() => {
                    let copy = CStr::from_ptr(data.text).to_string_lossy().into_owned();
                    libc::free(data.text.cast::<c_void>());
                    Found::Text(copy)
                }
                Some(Value { kind: BYTE_OBJECT, data }) if data.bytes.start.is_null() => {
                    Found::Bytes(Vec::new())
                }
                Some(Value { kind: BYTE_OBJECT, data }) => {
                    let copy =
                        std::slice::from_raw_parts(data.bytes.start, data.bytes.len).to_vec();
                    libc::free(data.bytes.start.cast::<c_void>());
                    Found::Bytes(copy)
                }
                _ => Found::Other,
            };
            libc::free(value.cast::<c_void>());
            Ok(found)
        }
    }

    fn check(&self, call: &str, status: c_int) -> Result<(), PmiError> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function returns a static C string for any number.
        let reason = unsafe { CStr::from_ptr((self.functions.error_string)(status)) };
        Err(PmiError::Refused(format!("{call} failed: {}", reason.to_string_lossy())))
    }
}

fn c_string(key: &str) -> CString {
    CString::new(crate::line::escape(key)).expect("escaping leaves no zero byte")
}
