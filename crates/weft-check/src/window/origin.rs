//! What this process has issued on one window, and has not completed.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use weft_core::Result;
use weft_core::datatype::{Buffer, RetainedBuffer};
use weft_core::process::Request;
use weft_core::window::{Action, Issued, Operation, Target, Window};

use super::accesses::{Access, Accesses};
use crate::buffers::{Loan, Uses};
use crate::finding::{Finding, Kind, Party};
use crate::request::SharedLoan;
use crate::signature::{Digest, representation};
use crate::site::SiteId;
use crate::{lock, me, process, report};

/// Of an access with more runs, only the first are compared.
const MOST_RUNS: usize = 1024;
/// The most operations on one target whose buffers are watched at once, and the most bytes that are
/// staged for them.
const MOST_LOANS: usize = 4096;
const MOST_STAGED: usize = 4 << 20;

/// A get that fills a copy, so that a change to its buffer can be told from the arrival of the data.
struct Staged {
    request: Request,
    bytes: Vec<u8>,
    into: RetainedBuffer,
}

#[derive(Default)]
pub struct ToTarget {
    pub accesses: Accesses,
    loans: Vec<(SharedLoan, Option<Staged>)>,
    staged_bytes: usize,
}

impl ToTarget {
    /// Completes the operations at the origin, as far as their buffers go.
    pub fn end_loans(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        self.staged_bytes = 0;
        for (loan, staged) in self.loans.drain(..) {
            lock(&loan).take().into_iter().for_each(Loan::end);
            if let Some(Staged { request, bytes, into }) = staged {
                let fetched = process().requests.wait_internal(request).into_result();
                // SAFETY: the program keeps the buffer of a get valid until this synchronisation.
                outcome = outcome.and(fetched.map(|_| unsafe { into.get().unpack(0, &bytes) }));
            }
        }
        outcome
    }

    /// Also gives the loan of the operation's buffers.
    pub fn issue(
        &mut self,
        window: &Arc<Window>,
        operation: Operation,
        site: SiteId,
        has_request: bool,
    ) -> Result<(Issued, SharedLoan)> {
        let (action, [data, expected, result], target) = operation.parts();
        let (len, has_room) =
            (target.count * target.datatype.size(), self.loans.len() < MOST_LOANS);
        let is_staged = action == Action::Get
            && !has_request
            && has_room
            && self.staged_bytes + len <= MOST_STAGED;
        let (issued, staged) = match is_staged {
            true => (Issued::default(), stage(window, result, target, len)?),
            false => (window.issue(operation)?, None),
        };
        self.staged_bytes += staged.as_ref().map_or(0, |staged| staged.bytes.len());
        compare_types(site, [data, result], target);
        self.record(window, site, operation, has_request);
        // A call may fetch into the buffer that it sends from, and that then changes.
        let is_apart = |read: &Buffer| read.origin() != result.origin();
        let uses = Uses::new(site, [data, expected].into_iter().filter(is_apart), [result]);
        // SAFETY: the program keeps the buffers valid until the operation is complete at the origin.
        let loan = Arc::new(Mutex::new(has_room.then(|| unsafe { uses.guard(is_staged) })));
        self.loans.extend(has_room.then(|| (loan.clone(), staged)));
        Ok((issued, loan))
    }

    fn record(&mut self, window: &Window, site: SiteId, operation: Operation, has_request: bool) {
        let (action, [data, ..], Target { rank, displacement, count, datatype }) =
            operation.parts();
        let element = datatype.element().map_or(0, |it| representation(it.class(), it.size()));
        let access = Access {
            origin: me(),
            site,
            writes: action.data_len(1) > 0,
            atomic: action.is_atomic().then_some(element),
            fetched_after: action.fetches().then_some(self.accesses.local_flushes),
        };
        // A wait for the request completes a fetch, at a time that is not known here.
        let is_kept = !(has_request && action.fetches());
        let len = if action.fetches() { count * datatype.size() } else { data.len() };
        let origin = displacement.wrapping_mul(window.displacement_unit(rank) as isize);
        for run in datatype.runs(0, len).take(MOST_RUNS) {
            let start = origin.wrapping_add(run.offset) as u64;
            let bytes = start..start.saturating_add(run.len as u64);
            self.accesses.add((bytes, access), window.group().peer(rank).0, is_kept);
        }
    }
}

/// `None` if the data is there at once, as the program may be used to.
fn stage(window: &Arc<Window>, into: Buffer, target: Target, len: usize) -> Result<Option<Staged>> {
    let mut bytes = vec![0; len];
    // SAFETY: the bytes are kept, and left alone, until the request has completed.
    let get = unsafe { Operation::get(Buffer::from_bytes_mut(&mut bytes), target) }?;
    let request = window.request(window.issue(get)?);
    match process().requests.test_internal(request) {
        // SAFETY: `into` is the buffer of a get of `len` bytes.
        Some(fetched) => fetched.map(|_| unsafe { into.unpack(0, &bytes) }).map(|()| None),
        None => Ok(Some(Staged { request, bytes, into: into.retain() })),
    }
}

/// They must match as those of a send and a receive do (MPI 5.0, section 12.3.1).
fn compare_types(site: SiteId, [data, result]: [Buffer; 2], target: Target) {
    let at_target = Digest::of_copies(target.datatype, target.count);
    let origin = if !Digest::of(data).fits(target.datatype, target.count) {
        data
    } else if !result.is_empty() && !at_target.fits(result.datatype(), result.count()) {
        result
    } else {
        return;
    };
    let detail = format!(" of {}, with {at_target} at the target", Digest::of(origin));
    report::queue(Finding::new(Kind::AccessType, [Party::new(me(), site, detail)]));
}

#[derive(Default)]
pub struct Origin {
    pub fences: u64,
    /// How often an epoch has been started on each process of the job.
    pub starts: HashMap<u32, u64>,
    /// By the target's rank in the window.
    pub targets: HashMap<usize, ToTarget>,
}
