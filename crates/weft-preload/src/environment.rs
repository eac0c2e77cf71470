//! An environment as `execve` takes it. libc's own view of it is not set up when this library starts.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// A list of C strings that ends with a null pointer.
pub type Strings = *const *const c_char;

#[derive(Clone, Copy)]
pub struct Environment<'a>(&'a [*const c_char]);

impl<'a> Environment<'a> {
    /// # Safety
    /// `variables` is null, or a list that outlives the result.
    pub unsafe fn new(variables: Strings) -> Self {
        if variables.is_null() {
            return Self(&[]);
        }
        // SAFETY: the list goes on up to its null pointer.
        unsafe {
            let len = (0..).take_while(|&at| !(*variables.add(at)).is_null()).count();
            Self(std::slice::from_raw_parts(variables, len))
        }
    }

    /// The loader takes the last of equal names.
    pub fn get(self, name: &str) -> Option<&'a OsStr> {
        self.0.iter().rev().find_map(|&variable| Self::value(variable, name))
    }

    /// Replaces the value that `get` gives with one that is no longer.
    ///
    /// # Safety
    /// The strings are writable, and no earlier result of `get` for `name` is used again.
    pub unsafe fn shorten(self, name: &str, value: &OsStr) {
        let found =
            |&variable: &*const c_char| Some((variable, Self::value(variable, name)?.len()));
        let Some((variable, room)) = self.0.iter().rev().find_map(found) else { return };
        assert!(value.len() <= room);
        // SAFETY: the old value has that room, after the name and the `=`. The pointer is the list's
        // own, since a write through one that came from a shared reference may be optimised away.
        unsafe {
            let place = variable.add(name.len() + 1).cast_mut().cast::<u8>();
            place.write_bytes(0, room);
            place.copy_from_nonoverlapping(value.as_bytes().as_ptr(), value.len());
        }
    }

    /// Whether a launcher started this process, or one of its ancestors.
    pub fn is_in_job(self) -> bool {
        ["PMI_RANK", "PMIX_RANK", "SLURM_STEP_ID"].iter().any(|name| self.get(name).is_some())
    }

    /// Calls `exec` with a copy in which `LD_PRELOAD` is `list`.
    pub fn with_preloads<T>(self, list: &OsStr, exec: impl FnOnce(Strings) -> T) -> T {
        let variable = CString::new([b"LD_PRELOAD=", list.as_bytes()].concat()).unwrap_or_default();
        let others = self.0.iter().filter(|&&other| Self::value(other, "LD_PRELOAD").is_none());
        let all: Vec<_> = others.copied().chain([variable.as_ptr(), std::ptr::null()]).collect();
        exec(all.as_ptr())
    }

    fn value(variable: *const c_char, name: &str) -> Option<&'a OsStr> {
        // SAFETY: it is one of the strings that `new` was given.
        let variable = unsafe { CStr::from_ptr(variable) }.to_bytes();
        variable.strip_prefix(name.as_bytes())?.strip_prefix(b"=").map(OsStr::from_bytes)
    }
}
