//! Random values for names and secrets.

use std::io::Read;

use zerocopy::{FromBytes, IntoBytes};

/// A value of unguessable bytes from the kernel.
pub fn random<T: FromBytes + IntoBytes>() -> T {
    let mut value = T::new_zeroed();
    let bytes = value.as_mut_bytes();
    let flags = rustix::rand::GetRandomFlags::empty();
    // `getrandom` came with Linux 3.17.
    if rustix::rand::getrandom(&mut *bytes, flags) != Ok(bytes.len()) {
        std::fs::File::open("/dev/urandom")
            .and_then(|mut source| source.read_exact(bytes))
            .expect("the kernel offers neither getrandom nor /dev/urandom");
    }
    value
}
