//! Stands in for the one-sided calls of [`weft_core::window`].

mod accesses;
mod origin;
pub(crate) mod target;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use weft_core::Result;
use weft_core::group::Group;
use weft_core::window::{Issued, Operation, Window};

use self::origin::{Origin, ToTarget};
use self::target::{Batch, Epoch};
use crate::mailbox::Letter;
use crate::request::SharedLoan;
use crate::site::{current_call, here};
use crate::{is_on, is_within_job, lock, with_mailbox};

/// So many fit a letter.
const SEGMENTS_IN_A_BATCH: usize = 512;

/// By their contexts.
static WINDOWS: Mutex<BTreeMap<u64, Arc<Mutex<Origin>>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LATEST_LOAN: RefCell<Option<SharedLoan>> = const { RefCell::new(None) };
}

/// That of the current call, if it is a one-sided one with a request.
pub(crate) fn take_latest_loan() -> Option<SharedLoan> {
    LATEST_LOAN.try_with(RefCell::take).ok().flatten()
}

fn origin_of(window: &Window) -> Arc<Mutex<Origin>> {
    lock(&WINDOWS).entry(window.context().0).or_default().clone()
}

#[inline(always)]
pub fn issue(window: &Arc<Window>, operation: Operation) -> Result<Issued> {
    if is_on() { issue_checked(window, operation) } else { window.issue(operation) }
}

#[cold]
#[inline(never)]
fn issue_checked(window: &Arc<Window>, operation: Operation) -> Result<Issued> {
    let (site, has_request, origin) =
        (here(), current_call().starts_with("MPI_R"), origin_of(window));
    let mut origin = lock(&origin);
    let to_target = origin.targets.entry(operation.parts().2.rank).or_default();
    let (issued, loan) = to_target.issue(window, operation, site, has_request)?;
    if has_request {
        let _ = LATEST_LOAN.try_with(|latest| latest.replace(Some(loan)));
    }
    Ok(issued)
}

/// A synchronisation call. One with a rank applies to that target, or else to all.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Fence,
    Post(&'a Group),
    Start(&'a Group),
    Complete,
    /// A flush or an unlock.
    Flush(Option<usize>),
    FlushLocal(Option<usize>),
    Free,
}

/// `call` makes the call itself.
#[inline(always)]
pub fn synchronize(window: &Window, step: Step, call: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_on() { take_step(window, step).and(call()) } else { call() }
}

#[cold]
#[inline(never)]
fn take_step(window: &Window, step: Step) -> Result<()> {
    let (id, origin) = (window.context().0, origin_of(window));
    let origin = &mut *lock(&origin);
    let mut outcome = Ok(());
    let mut end_loans = |target: &mut ToTarget| outcome = target.end_loans().and(outcome.clone());
    match step {
        Step::Post(group) => {
            with_mailbox(|mailbox, _| mailbox.exposures.post(id, group.peers().map(|peer| peer.0)));
        }
        Step::Start(group) => {
            group.peers().for_each(|peer| *origin.starts.entry(peer.0).or_default() += 1)
        }
        Step::Flush(Some(rank)) => origin.targets.remove(&rank).iter_mut().for_each(end_loans),
        Step::Flush(None) => {
            origin.targets.drain().for_each(|(_, mut target)| end_loans(&mut target))
        }
        Step::FlushLocal(only) => {
            let flush = |target: &mut ToTarget| {
                target.accesses.local_flushes = target.accesses.local_flushes.wrapping_add(1);
                end_loans(target);
            };
            match only {
                Some(rank) => origin.targets.get_mut(&rank).into_iter().for_each(flush),
                None => origin.targets.values_mut().for_each(flush),
            }
        }
        Step::Fence | Step::Complete => {
            for (rank, mut target) in origin.targets.drain() {
                end_loans(&mut target);
                let to = window.group().peer(rank).0;
                let epoch = match step {
                    Step::Fence => Epoch::Fence(origin.fences),
                    _ => Epoch::Start(origin.starts.get(&to).copied().unwrap_or(0)),
                };
                let segments = target.accesses.into_segments();
                for some in
                    segments.chunks(SEGMENTS_IN_A_BATCH).filter(|_| is_within_job(window.team()))
                {
                    let letter =
                        Letter::Accesses(Batch { window: id, epoch, segments: some.to_vec() });
                    with_mailbox(|mailbox, engine| mailbox.outbox.send(engine, to, &letter));
                }
            }
            origin.fences += u64::from(matches!(step, Step::Fence));
        }
        Step::Free => {
            origin.targets.values_mut().for_each(end_loans);
            lock(&WINDOWS).remove(&id);
            with_mailbox(|mailbox, _| mailbox.exposures.free(id));
        }
    }
    outcome
}
