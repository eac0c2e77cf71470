//! Why libfabric cannot be used, or a call into it has failed.

use std::ffi::{CStr, c_char};

use crate::sys::Functions;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// With the loader's own text.
    #[error("{0}")]
    Load(String),
    #[error("libfabric {0}.{1} is older than 1.9")]
    TooOld(u32, u32),
    /// The code is positive. Below 256 it is an `errno`.
    #[error("{call}: {}", describe(*code))]
    Call { call: &'static str, code: i32 },
}

impl Error {
    /// A call returns a count, or a negated code.
    #[inline]
    pub(crate) fn check(call: &'static str, result: isize) -> Result<usize> {
        usize::try_from(result).map_err(|_| Self::Call { call, code: -result as i32 })
    }
}

pub(crate) fn describe(code: i32) -> String {
    match Functions::get() {
        // SAFETY: it takes any code, and returns a string that lasts.
        Ok(functions) => unsafe { text((functions.fi_strerror)(code)) },
        Err(_) => format!("error {code}"),
    }
}

/// # Safety
/// `string` is null or a C string.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: it is not null, so it is a C string.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}
