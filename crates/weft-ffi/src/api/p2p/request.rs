//! Calls on one request, and starting persistent ones (MPI 5.0, sections 3.7 to 3.9).

use weft_core::process::{Process, RequestState};

use super::outcome::{failure, report, report_nothing, report_tested};
use super::polled::{self, Manner};
use crate::prelude::*;

#[inline(always)]
pub fn MPI_Wait(request: InOut<Request>, status: OutStatus) -> Result<(), Failure> {
    let handle = request.get();
    let Some(operation) = handle.optional()? else {
        report_nothing(status.at(0));
        return Ok(());
    };
    let process = process()?;
    if let Some(ended) = process.requests.take_if_successful(operation) {
        status.set(&ended);
        return Ok(request.set(MPI_REQUEST_NULL)?);
    }
    if polled::any() {
        polled::finish(&[operation], Manner::Wait)?;
    }
    let (completion, survives) = process.requests.wait(operation).map_err(|_| handle.invalid())?;
    if !survives {
        request.set(MPI_REQUEST_NULL)?;
    }
    report(completion, &status)
}

/// The state of a request, in which a null one is inactive.
#[inline]
pub(super) fn state(process: &Process, handle: RequestHandle) -> Result<RequestState> {
    match handle.optional()? {
        Some(request) => process.requests.state(request).map_err(|_| handle.invalid()),
        None => Ok(RequestState::Inactive),
    }
}

/// Whether a request has an outcome to report. If it is inactive, its status is written here.
fn poll(handle: RequestHandle, flag: &Out<bool>, status: &OutStatus) -> Result<bool> {
    let process = process()?;
    let mut now = state(process, handle)?;
    if now == RequestState::Pending {
        process.progress.poll();
        if polled::any() {
            polled::drive(&[handle.get()?], Manner::Test)?;
        }
        now = state(process, handle)?;
    }
    if now == RequestState::Inactive {
        report_nothing(status.at(0));
    }
    flag.set(now != RequestState::Pending)?;
    Ok(now == RequestState::Complete)
}

#[inline(always)]
pub fn MPI_Test(
    request: InOut<Request>,
    flag: Out<bool>,
    status: OutStatus,
) -> Result<(), Failure> {
    let process = process()?;
    if let Some(operation) = request.get().optional()? {
        if process.requests.test_idle(|pending| pending.contains(operation)) {
            return Ok(flag.set(false)?);
        }
        if let Some(ended) = process.requests.take_if_successful(operation) {
            status.set(&ended);
            flag.set(true)?;
            return Ok(request.set(MPI_REQUEST_NULL)?);
        }
    }
    test_fully(request, flag, status)
}

#[inline(never)]
fn test_fully(request: InOut<Request>, flag: Out<bool>, status: OutStatus) -> Result<(), Failure> {
    if !poll(request.get(), &flag, &status)? {
        return Ok(());
    }
    let (completion, survives) = process()?.requests.take(request.get().get()?)?;
    if !survives {
        request.set(MPI_REQUEST_NULL)?;
    }
    report_tested(completion, &flag, &status)
}

pub fn MPI_Request_get_status(
    request: RequestHandle,
    flag: Out<bool>,
    status: OutStatus,
) -> Result<(), Failure> {
    if !poll(request, &flag, &status)? {
        return Ok(());
    }
    report_tested(process()?.requests.peek(request.get()?)?, &flag, &status)
}

/// Runs `action` on a request that must not be null, and blames its communicator for a failure.
#[inline]
pub(super) fn act_on<T>(
    handle: RequestHandle,
    action: impl FnOnce(&Process, Request) -> Result<T>,
) -> Result<T, Failure> {
    let (process, request) = (process()?, handle.get()?);
    action(process, request).map_err(|error| match process.requests.context_of(request) {
        Ok(context) => failure(error, context),
        Err(_) if error.user_code().is_some() => error.into(),
        Err(_) => handle.invalid().into(),
    })
}

pub fn MPI_Request_free(request: InOut<Request>) -> Result<(), Failure> {
    act_on(request.get(), |process, request| process.requests.free(request))?;
    Ok(request.set(MPI_REQUEST_NULL)?)
}

pub fn MPI_Cancel(request: InOut<Request>) -> Result<(), Failure> {
    act_on(request.get(), |process, request| process.requests.cancel(request))
}

fn start(process: &Process, request: Request) -> Result<()> {
    process.requests.start(request)
}

pub fn MPI_Start(request: InOut<Request>) -> Result<(), Failure> {
    act_on(request.get(), start)
}

pub fn MPI_Startall(count: Int, array_of_requests: OutArray<Request>) -> Result<(), Failure> {
    (0..count.count()?).try_for_each(|index| act_on(array_of_requests.at(index)?, start))
}
