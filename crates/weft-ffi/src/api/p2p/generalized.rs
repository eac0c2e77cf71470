//! Requests whose operation the program carries out itself (MPI 5.0, section 13.2).

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::sync::Arc;

use weft_core::process::{Completion, Context, Generalized};

use super::polled;
use super::request::act_on;
use crate::prelude::*;

pointer_param!(QueryFunction, "MPI_Grequest_query_function *{}");
pointer_param!(FreeFunction, "MPI_Grequest_free_function *{}");
pointer_param!(CancelFunction, "MPI_Grequest_cancel_function *{}");

type Query = unsafe extern "C" fn(state: *mut c_void, status: *mut c_int) -> c_int;
type Free = unsafe extern "C" fn(state: *mut c_void) -> c_int;
type Cancel = unsafe extern "C" fn(state: *mut c_void, is_complete: c_int) -> c_int;

/// A null callback does nothing.
#[derive(Clone, Copy)]
pub struct Callbacks {
    query: Option<Query>,
    free: Option<Free>,
    cancel: Option<Cancel>,
    state: usize,
    abi: Abi,
}

impl Callbacks {
    pub fn new(query: QueryFunction, free: FreeFunction, cancel: CancelFunction) -> Self {
        // SAFETY: each argument is null or a function of the type that the standard gives it.
        unsafe {
            Self {
                query: transmute::<*mut c_void, Option<Query>>(query.address),
                free: transmute::<*mut c_void, Option<Free>>(free.address),
                cancel: transmute::<*mut c_void, Option<Cancel>>(cancel.address),
                state: 0,
                abi: query.arg.abi,
            }
        }
    }

    pub fn start(self, state: Pointer) -> Result<Request> {
        Ok(process()?
            .requests
            .generalized(Arc::new(Self { state: state.address as usize, ..self })))
    }
}

pub(super) fn checked(code: Option<c_int>, callback: &str) -> Result<()> {
    code.filter(|&code| code != 0).map_or(Ok(()), |code| Err(Error::from_callback(code, callback)))
}

impl Generalized for Callbacks {
    fn query(&self) -> Completion {
        let (status, code) = StatusRef::lend(self.abi, |status| {
            // SAFETY: the callback was registered with this signature and this state, and the
            // request is live.
            self.query.map(|query| unsafe { query(self.state as _, status) })
        });
        Completion { status, error: checked(code, "query_fn").err(), context: Context::SELF }
    }

    fn free(&self) -> Result<()> {
        // SAFETY: the callback was registered with this signature and this state, and the request
        // is live.
        checked(self.free.map(|free| unsafe { free(self.state as _) }), "free_fn")
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        // SAFETY: the callback was registered with this signature and this state, and the request
        // is live.
        let code = self.cancel.map(|cancel| unsafe { cancel(self.state as _, is_complete.into()) });
        checked(code, "cancel_fn")
    }
}

pub fn MPI_Grequest_start(
    query_fn: QueryFunction,
    free_fn: FreeFunction,
    cancel_fn: CancelFunction,
    extra_state: Pointer,
    request: Out<Request>,
) -> Result<()> {
    request.set(Callbacks::new(query_fn, free_fn, cancel_fn).start(extra_state)?)
}

pub fn MPI_Grequest_complete(request: RequestHandle) -> Result<(), Failure> {
    polled::forget(request.get()?);
    act_on(request, |process, request| process.requests.complete_generalized(request))
}
