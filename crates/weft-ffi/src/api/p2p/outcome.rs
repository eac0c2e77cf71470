//! Telling the caller how operations ended.

use std::ffi::c_int;

use weft_core::ErrorClass;
use weft_core::file::File;
use weft_core::process::{Completion, Context, Status};

use crate::api::comm::handle::{handler_of_freed, with_context};
use crate::api::window::Window;
use crate::error::code;
use crate::prelude::*;

/// Sends the error of an operation to the handler of its communicator, window or file.
#[cold]
#[inline(never)]
pub fn failure(error: Error, context: Context) -> Failure {
    let is_it = |other: Context| other.base() == context.base();
    if let Some(comm) = with_context(context) {
        Failure::on(comm, error)
    } else if let Some(window) = Id::find(|window: &Window| is_it(window.core.context())) {
        Failure::on(window, error)
    } else if let Some(file) = Id::find(|file: &File| is_it(file.team().context())) {
        Failure::on(file, error)
    } else if error.class().is_process_fault()
        && let Some(handler) = handler_of_freed(context)
    {
        Failure::on_freed_comm(handler, error)
    } else {
        error.into()
    }
}

/// For a call that ends one operation.
#[inline(always)]
pub fn report(completion: Completion, status: &OutStatus) -> Result<(), Failure> {
    status.set(&completion.status);
    completion.error.map_or(Ok(()), |error| Err(failure(error, completion.context)))
}

/// Whether this is a wildcard receive that a death has interrupted, and that stays posted.
pub fn is_interrupted(completion: &Completion) -> bool {
    completion.error.as_ref().is_some_and(|error| error.class() == ErrorClass::ProcFailedPending)
}

/// For a call that has tested one operation, and found an outcome.
pub fn report_tested(
    completion: Completion,
    flag: &Out<bool>,
    status: &OutStatus,
) -> Result<(), Failure> {
    flag.set(!is_interrupted(&completion))?;
    report(completion, status)
}

/// What a null or inactive request gives.
#[inline]
pub fn report_nothing(status: Option<StatusRef>) {
    if let Some(status) = status {
        status.set(&Status::EMPTY);
        status.set_field(MPI_F_ERROR, 0);
    }
}

/// For a call that ends several operations. The statuses' error fields are written only if one of
/// them fails (MPI 5.0, section 3.7.5).
pub struct Batch {
    function: &'static str,
    statuses: OutStatus,
    len: usize,
    first_pending: Option<usize>,
    first_failure: Option<Failure>,
}

impl Batch {
    #[inline]
    pub fn new(function: &'static str, statuses: OutStatus) -> Self {
        Self { function, statuses, len: 0, first_pending: None, first_failure: None }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push_nothing(&mut self) {
        report_nothing(self.statuses.at(self.len));
        self.len += 1;
    }

    /// `request` is the argument that `completion` came from.
    #[inline(always)]
    pub fn push(&mut self, completion: Completion, request: Arg) {
        if let Some(status) = self.statuses.at(self.len) {
            status.set(&completion.status);
        }
        if completion.error.is_some()
            || self.first_failure.is_some()
            || self.first_pending.is_some()
        {
            request.aside(|request| self.note(completion.error, completion.context, request));
        }
        self.len += 1;
    }

    /// For a request that is left as it is, since another has failed.
    pub fn push_pending(&mut self, request: Arg) {
        self.set_error(self.len, code::class_value(ErrorClass::Pending, request.abi));
        self.first_pending.get_or_insert(self.len);
        self.len += 1;
    }

    /// Short for [`Self::expect_success`] and a [`Self::push`] with no error.
    #[inline(always)]
    pub fn push_success(&mut self, status: &Status) {
        if let Some(slot) = self.statuses.at(self.len) {
            slot.set(status);
            slot.set_field(MPI_F_ERROR, 0);
        }
        self.len += 1;
    }

    /// Marks the next status as a success, until [`Self::push`] learns otherwise. The standard asks
    /// for no such mark, but MPICH's `MPI_Waitall` makes it and programs read it.
    #[inline(always)]
    pub fn expect_success(&self) {
        self.set_error(self.len, 0);
    }

    #[cold]
    fn note(&mut self, error: Option<Error>, context: Context, request: Arg) {
        let Some(error) = error else { return self.set_error(self.len, 0) };
        self.set_error(self.len, code::encode(&error, self.function, request.abi));
        if self.first_failure.is_none() {
            (0..self.first_pending.unwrap_or(self.len))
                .for_each(|earlier| self.set_error(earlier, 0));
            // A handler that recovers must know the class.
            self.first_failure = Some(match error.class().is_process_fault() {
                true => failure(error, context).in_status(),
                false => failure(error!(InStatus, "{request} failed: {error}"), context),
            });
        }
    }

    #[inline]
    fn set_error(&self, position: usize, code: c_int) {
        if let Some(status) = self.statuses.at(position) {
            status.set_field(MPI_F_ERROR, code);
        }
    }

    #[inline]
    pub fn finish(self) -> Result<(), Failure> {
        self.first_failure.map_or(Ok(()), Err)
    }
}
