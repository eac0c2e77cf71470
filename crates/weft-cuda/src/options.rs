//! What the settings allow, and how to end the job.

use std::sync::OnceLock;

use crate::detect;

pub struct Options {
    /// Whether to look for device memory. See [`is_enabled`](crate::is_enabled) for `None`.
    pub is_enabled: Option<bool>,
    pub allows_ipc: bool,
    pub allows_kernels: bool,
    /// Whether a call's copies wait for the work that is in the default stream when it is made.
    pub follows_default_stream: bool,
    /// Whether [`usage`](crate::usage) is wanted.
    pub counts: bool,
    /// Ends the job with a message.
    pub abort: Box<dyn Fn(&str) + Send + Sync>,
}

static OPTIONS: OnceLock<Options> = OnceLock::new();

/// Only the first call counts. Until it, all memory is host memory.
pub fn configure(options: Options) {
    let is_enabled = options.is_enabled;
    if OPTIONS.set(options).is_ok() {
        detect::start(is_enabled);
    }
}

/// # Panics
/// Before [`configure`].
pub fn options() -> &'static Options {
    OPTIONS.get().expect("no device memory is found before MPI has started")
}

/// For a failure that leaves no way to reach the program's data.
#[cold]
pub fn fail(message: &str) -> ! {
    (options().abort)(message);
    panic!("{message}")
}
