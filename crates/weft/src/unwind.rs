//! Panics in the program's closures.

use std::panic::{AssertUnwindSafe, catch_unwind};

use weft_core::process::Process;

/// Runs `work`, and ends the job if it panics: unwinding would free memory that MPI is using.
pub(crate) fn without_unwinding<T>(process: &Process, place: &str, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| process.abort(101, &format!("the program panicked in {place}")))
}
