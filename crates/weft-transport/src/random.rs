//! Random values for names and secrets.

use std::io::{self, Read};

use zerocopy::{FromBytes, IntoBytes};

/// A value of unguessable bytes from the kernel.
pub fn random<T: FromBytes + IntoBytes>() -> T {
    try_random().expect("the kernel offers neither getrandom nor /dev/urandom")
}

pub(crate) fn try_random<T: FromBytes + IntoBytes>() -> io::Result<T> {
    let mut value = T::new_zeroed();
    let bytes = value.as_mut_bytes();
    let flags = rustix::rand::GetRandomFlags::empty();
    // `getrandom` came with Linux 3.17.
    if rustix::rand::getrandom(&mut *bytes, flags) != Ok(bytes.len()) {
        std::fs::File::open("/dev/urandom")?.read_exact(bytes)?;
    }
    Ok(value)
}
