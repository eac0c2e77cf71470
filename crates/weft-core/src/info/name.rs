//! The name that a program gives a communicator or a window (MPI 5.0, section 7.8).

use std::sync::Mutex;

use crate::mutex::lock;

/// Empty until it is set.
#[derive(Default)]
pub struct Name(Mutex<Vec<u8>>);

impl Name {
    pub fn get(&self) -> Vec<u8> {
        lock(&self.0).clone()
    }

    /// Trailing spaces are not part of a name.
    pub fn set(&self, name: &[u8]) {
        let len = name.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        *lock(&self.0) = name[..len].to_vec();
    }
}
