//! A failed call into the RDMA libraries.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

/// A failed call: which one, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{verb}: {}", io::Error::from_raw_os_error(*errno))]
pub struct Error {
    pub verb: &'static str,
    pub errno: i32,
}

impl Error {
    /// For a call that has just failed and set `errno`.
    #[cold]
    pub(crate) fn last(verb: &'static str) -> Self {
        Self { verb, errno: io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO) }
    }

    pub(crate) fn unsupported(verb: &'static str) -> Self {
        Self { verb, errno: libc::EOPNOTSUPP }
    }

    /// Checks a return code. Verbs return an errno, librdmacm returns -1 and sets `errno`, and some
    /// providers return a negated errno.
    #[inline]
    pub(crate) fn check(verb: &'static str, code: i32) -> Result<()> {
        match code {
            0 => Ok(()),
            -1 => Err(Self::last(verb)),
            _ => Err(Self { verb, errno: code.saturating_abs() }),
        }
    }

    pub(crate) fn check_pointer<T>(verb: &'static str, pointer: *mut T) -> Result<*mut T> {
        if pointer.is_null() { Err(Self::last(verb)) } else { Ok(pointer) }
    }
}
