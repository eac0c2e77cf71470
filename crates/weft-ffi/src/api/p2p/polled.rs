//! Generalized requests that advance only when the calls that complete them run their callbacks.
//!
//! They are MPICH's extension. A program that makes none pays one load in those calls.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::generalized::checked;
use crate::prelude::*;

pub type Poll = unsafe extern "C" fn(state: *mut c_void, status: *mut c_int) -> c_int;
pub type Wait = unsafe extern "C" fn(
    count: c_int,
    states: *mut *mut c_void,
    timeout: f64,
    status: *mut c_int,
) -> c_int;

#[derive(Clone, Copy)]
pub struct Driver {
    pub poll: Option<Poll>,
    pub wait: Option<Wait>,
    pub state: usize,
}

/// What the caller needs of its requests, which decides the callback.
#[derive(Clone, Copy)]
pub enum Manner {
    /// The call must not block on any one of them.
    Test,
    Wait,
    /// Only here does MPICH use the wait function.
    WaitAll,
}

/// By the index of each request that is not complete.
static DRIVERS: Mutex<BTreeMap<u32, Driver>> = Mutex::new(BTreeMap::new());
static ANY: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn any() -> bool {
    ANY.load(Relaxed)
}

fn edit(change: impl FnOnce(&mut BTreeMap<u32, Driver>) -> Option<Driver>) {
    let mut drivers = DRIVERS.lock().unwrap();
    change(&mut drivers);
    ANY.store(!drivers.is_empty(), Relaxed);
}

pub fn add(request: Request, driver: Driver) {
    if driver.poll.is_some() || driver.wait.is_some() {
        edit(|drivers| drivers.insert(request.index(), driver));
    }
}

pub(super) fn forget(request: Request) {
    if any() {
        edit(|drivers| drivers.remove(&request.index()));
    }
}

fn driver_of(request: Request) -> Option<Driver> {
    DRIVERS.lock().unwrap().get(&request.index()).copied()
}

impl Driver {
    /// False if it has no callback for this manner.
    fn run(self, manner: Manner) -> Result<bool> {
        let mut state = self.state as *mut c_void;
        // The query function gives the request's status, so this one is scratch.
        let (_, outcome) =
            StatusRef::lend(Abi::Mpich, |status| match (manner, self.poll, self.wait) {
                (Manner::WaitAll, _, Some(wait)) | (Manner::Wait, None, Some(wait)) => {
                    // SAFETY: the callback was registered with this signature and this state, and
                    // the request is live.
                    checked(Some(unsafe { wait(1, &raw mut state, 0.0, status) }), "wait_fn")
                        .and(Ok(true))
                }
                (_, Some(poll), _) => {
                    // SAFETY: the callback was registered with this signature and this state, and
                    // the request is live.
                    checked(Some(unsafe { poll(state, status) }), "poll_fn").and(Ok(true))
                }
                _ => Ok(false),
            });
        outcome
    }
}

/// Runs one callback of each request that has one, and says whether any of those is still pending.
#[cold]
#[inline(never)]
pub(super) fn drive(requests: &[Request], manner: Manner) -> Result<bool> {
    let mut any_is_pending = false;
    for &request in requests {
        if let Some(driver) = driver_of(request) {
            any_is_pending |= driver.run(manner)? && driver_of(request).is_some();
        }
    }
    Ok(any_is_pending)
}

/// Completes the requests that have callbacks. It never sleeps, since nothing would wake it.
#[cold]
#[inline(never)]
pub(super) fn finish(requests: &[Request], manner: Manner) -> Result<()> {
    // A wait function may return early, and leave the rest to the poll function.
    while drive(requests, manner)? {
        process()?.progress.poll();
        drive(requests, Manner::Test)?;
    }
    Ok(())
}
