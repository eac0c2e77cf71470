//! Waiting for and testing any, some or all of an array of requests (MPI 5.0, section 3.7.5).

use std::ops::Range;

use weft_core::process::{Completion, Process, RequestState};

use super::outcome::{Batch, is_interrupted, report, report_nothing, report_tested};
use super::polled::{self, Manner};
use super::request::state;
use crate::prelude::*;

struct Requests<'a> {
    process: &'static Process,
    handles: &'a Array<Request>,
    len: usize,
    /// The same array, if completed requests are to be freed and not just looked at.
    writable: Option<&'a OutArray<Request>>,
}

/// What a search for a completed request finds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Complete(usize),
    OnlyPending,
    NoneActive,
}

impl<'a> Requests<'a> {
    fn to_inspect(count: Int, handles: &'a Array<Request>) -> Result<Self> {
        Ok(Self { process: process()?, handles, len: count.count()?, writable: None })
    }

    fn to_complete(count: Int, handles: &'a OutArray<Request>) -> Result<Self> {
        Ok(Self { writable: Some(handles), ..Self::to_inspect(count, handles)? })
    }

    fn state(&self, index: usize) -> Result<RequestState> {
        state(self.process, self.handles.at(index)?)
    }

    fn search(&self) -> Result<Found> {
        let mut found = Found::NoneActive;
        for index in 0..self.len {
            match self.state(index)? {
                RequestState::Complete => return Ok(Found::Complete(index)),
                RequestState::Pending => found = Found::OnlyPending,
                RequestState::Inactive => {}
            }
        }
        Ok(found)
    }

    /// Says whether a request that needs polling is still pending.
    fn progress(&self) -> Result<bool> {
        self.process.progress.poll();
        self.process.progress.catch_up(self.len);
        Ok(polled::any() && polled::drive(&listed(*self.handles, self.len)?, Manner::Test)?)
    }

    fn test(&self) -> Result<Found> {
        self.progress()?;
        self.search()
    }

    fn wait(&self) -> Result<Found> {
        while polled::any() && self.progress()? && self.search()? == Found::OnlyPending {}
        let mut searched = 0;
        self.process.progress.wait_until(|| {
            self.process.progress.catch_up(std::mem::replace(&mut searched, self.len));
            Some(self.search()).filter(|found| *found != Ok(Found::OnlyPending))
        })
    }

    /// How a completed request ended.
    fn conclude(&self, index: usize) -> Result<Completion> {
        let request = self.handles.at(index)?.get()?;
        let Some(handles) = self.writable else { return self.process.requests.peek(request) };
        let (completion, survives) = self.process.requests.take(request)?;
        if !survives {
            handles.set(index, MPI_REQUEST_NULL)?;
        }
        Ok(completion)
    }

    fn report_any(&self, found: Found, index: Out<Int>, status: OutStatus) -> Result<(), Failure> {
        if let Found::Complete(first) = found {
            index.set(first)?;
            return report(self.conclude(first)?, &status);
        }
        if found == Found::NoneActive {
            report_nothing(status.at(0));
        }
        Ok(index.set(MPI_UNDEFINED)?)
    }

    fn test_any(&self, index: Out<Int>, flag: Out<bool>, status: OutStatus) -> Result<(), Failure> {
        let found = self.test()?;
        if let Found::Complete(first) = found {
            index.set(first)?;
            return report_tested(self.conclude(first)?, &flag, &status);
        }
        flag.set(found == Found::NoneActive)?;
        self.report_any(found, index, status)
    }

    fn report_some(
        &self,
        found: Found,
        outcount: Out<Int>,
        indices: OutArray<Int>,
        mut batch: Batch,
    ) -> Result<(), Failure> {
        let first = match found {
            Found::Complete(first) => first,
            Found::OnlyPending => self.len,
            Found::NoneActive => return Ok(outcount.set(MPI_UNDEFINED)?),
        };
        for index in first..self.len {
            if self.state(index)? == RequestState::Complete {
                indices.set(batch.count(), index)?;
                batch.push(self.conclude(index)?, self.handles.arg.element(index));
            }
        }
        outcount.set(batch.count())?;
        batch.finish()
    }

    /// Ends a call on all the requests early, and leaves the requests that are pending (MPI 5.0, section 3.7.5).
    #[cold]
    fn report_rest(&self, mut batch: Batch) -> Result<(), Failure> {
        for index in batch.count()..self.len {
            let request = self.handles.arg.element(index);
            match self.state(index)? {
                RequestState::Inactive => batch.push_nothing(),
                RequestState::Pending => batch.push_pending(request),
                RequestState::Complete => batch.push(self.conclude(index)?, request),
            }
        }
        batch.finish()?;
        Err(error!(InStatus, "a failure has interrupted a receive from any source").into())
    }

    fn test_all(&self, flag: Out<bool>, mut batch: Batch) -> Result<(), Failure> {
        self.progress()?;
        for index in 0..self.len {
            if self.state(index)? == RequestState::Pending {
                flag.set(false)?;
                let has_failed =
                    self.process.requests.any_faulted(active(*self.handles, 0..self.len));
                return if has_failed { self.report_rest(batch) } else { Ok(()) };
            }
        }
        flag.set(true)?;
        for index in 0..self.len {
            if self.state(index)? == RequestState::Inactive {
                batch.push_nothing();
                continue;
            }
            let completion = self.conclude(index)?;
            if is_interrupted(&completion) {
                flag.set(false)?;
            }
            batch.push(completion, self.handles.arg.element(index));
        }
        batch.finish()
    }
}

/// Those of some requests whose handles are neither null nor bad.
#[inline(always)]
fn active(handles: Array<Request>, indices: Range<usize>) -> impl Iterator<Item = Request> {
    indices.filter_map(move |index| handles.at(index).ok()?.optional().ok()?)
}

/// The requests that are not null.
#[cold]
#[inline(never)]
fn listed(handles: Array<Request>, len: usize) -> Result<Vec<Request>> {
    (0..len)
        .filter_map(|index| handles.at(index).and_then(|it| it.optional()).transpose())
        .collect()
}

/// Waiting for one request drives them all, so the order of waiting costs nothing.
#[inline(always)]
pub fn MPI_Waitall(
    count: Int,
    array_of_requests: OutArray<Request>,
    array_of_statuses: OutStatuses,
) -> Result<(), Failure> {
    let (process, len, count) = (process()?, count, count.count()?);
    let mut batch = Batch::new("MPI_Waitall", array_of_statuses.for_count(count)?);
    if polled::any() {
        polled::finish(&listed(*array_of_requests, count)?, Manner::WaitAll)?;
    }
    let mut incidents = 0;
    for index in 0..count {
        let handle = array_of_requests.at(index)?;
        let Some(request) = handle.optional()? else {
            batch.push_nothing();
            continue;
        };
        if let Some(status) = process.requests.take_if_successful(request) {
            array_of_requests.set(index, MPI_REQUEST_NULL)?;
            batch.push_success(&status);
            continue;
        }
        let handles = *array_of_requests;
        let later = || active(handles, index..count);
        let Some(ended) = process.requests.wait_among(request, later, &mut incidents) else {
            return Requests::to_complete(len, &array_of_requests)?.report_rest(batch);
        };
        let (completion, survives) = ended.map_err(|_| handle.invalid())?;
        if !survives {
            array_of_requests.set(index, MPI_REQUEST_NULL)?;
        }
        batch.expect_success();
        batch.push(completion, handle.arg);
    }
    batch.finish()
}

pub fn MPI_Testall(
    count: Int,
    array_of_requests: OutArray<Request>,
    flag: Out<bool>,
    array_of_statuses: OutStatuses,
) -> Result<(), Failure> {
    let requests = Requests::to_complete(count, &array_of_requests)?;
    requests.test_all(flag, Batch::new("MPI_Testall", array_of_statuses.for_count(requests.len)?))
}

pub fn MPI_Request_get_status_all(
    count: Int,
    array_of_requests: Array<Request>,
    flag: Out<bool>,
    array_of_statuses: OutStatuses,
) -> Result<(), Failure> {
    let requests = Requests::to_inspect(count, &array_of_requests)?;
    requests.test_all(
        flag,
        Batch::new("MPI_Request_get_status_all", array_of_statuses.for_count(requests.len)?),
    )
}

pub fn MPI_Waitany(
    count: Int,
    array_of_requests: OutArray<Request>,
    index: Out<Int>,
    status: OutStatus,
) -> Result<(), Failure> {
    let requests = Requests::to_complete(count, &array_of_requests)?;
    requests.report_any(requests.wait()?, index, status)
}

#[inline(always)]
pub fn MPI_Testany(
    count: Int,
    array_of_requests: OutArray<Request>,
    index: Out<Int>,
    flag: Out<bool>,
    status: OutStatus,
) -> Result<(), Failure> {
    if all_stay_pending(*array_of_requests, count.count()?)? {
        flag.set(false)?;
        return Ok(index.set(MPI_UNDEFINED)?);
    }
    test_any_fully(count, array_of_requests, index, flag, status)
}

/// The usual answer to a program that tests in a loop. False if it takes a closer look.
#[inline(always)]
fn all_stay_pending(handles: Array<Request>, len: usize) -> Result<bool> {
    Ok(process()?.requests.test_idle(
        #[inline(always)]
        |pending| {
            let mut any_is_active = false;
            for index in 0..len {
                match handles.at(index).and_then(|handle| handle.optional()) {
                    Ok(None) => {}
                    Ok(Some(request)) if pending.contains(request) => any_is_active = true,
                    _ => return false,
                }
            }
            any_is_active
        },
    ))
}

#[inline(never)]
fn test_any_fully(
    count: Int,
    handles: OutArray<Request>,
    index: Out<Int>,
    flag: Out<bool>,
    status: OutStatus,
) -> Result<(), Failure> {
    Requests::to_complete(count, &handles)?.test_any(index, flag, status)
}

pub fn MPI_Request_get_status_any(
    count: Int,
    array_of_requests: Array<Request>,
    index: Out<Int>,
    flag: Out<bool>,
    status: OutStatus,
) -> Result<(), Failure> {
    Requests::to_inspect(count, &array_of_requests)?.test_any(index, flag, status)
}

pub fn MPI_Waitsome(
    incount: Int,
    array_of_requests: OutArray<Request>,
    outcount: Out<Int>,
    array_of_indices: OutArray<Int>,
    array_of_statuses: OutStatuses,
) -> Result<(), Failure> {
    let requests = Requests::to_complete(incount, &array_of_requests)?;
    let batch = Batch::new("MPI_Waitsome", array_of_statuses.for_count(requests.len)?);
    // Otherwise a request that is always complete already could starve the others.
    requests.process.progress.poll();
    requests.process.progress.catch_up(requests.len);
    requests.report_some(requests.wait()?, outcount, array_of_indices, batch)
}

pub fn MPI_Testsome(
    incount: Int,
    array_of_requests: OutArray<Request>,
    outcount: Out<Int>,
    array_of_indices: OutArray<Int>,
    array_of_statuses: OutStatuses,
) -> Result<(), Failure> {
    let requests = Requests::to_complete(incount, &array_of_requests)?;
    let batch = Batch::new("MPI_Testsome", array_of_statuses.for_count(requests.len)?);
    requests.report_some(requests.test()?, outcount, array_of_indices, batch)
}

pub fn MPI_Request_get_status_some(
    incount: Int,
    array_of_requests: Array<Request>,
    outcount: Out<Int>,
    array_of_indices: OutArray<Int>,
    array_of_statuses: OutStatuses,
) -> Result<(), Failure> {
    let requests = Requests::to_inspect(incount, &array_of_requests)?;
    let batch =
        Batch::new("MPI_Request_get_status_some", array_of_statuses.for_count(requests.len)?);
    requests.report_some(requests.test()?, outcount, array_of_indices, batch)
}
