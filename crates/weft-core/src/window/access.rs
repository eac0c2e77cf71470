//! The communication calls (MPI 5.0, section 12.3).

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use weft_transport::Memory;

use super::Window;
use super::action::{Operands, may_tear};
use super::operation::{Operation, Target};
use super::state::{Loss, Started, Ticket};
use crate::datatype::{Buffer, Element};
use crate::engine::{Request, Status};
use crate::mutex::lock;
use crate::op::{Builtin, Kernel};
use crate::{Error, Result};

/// An operation that has been issued. The default is one that is also complete.
#[derive(Clone, Copy, Debug, Default)]
pub struct Issued(Option<Ticket>);

impl Window {
    #[inline(always)]
    pub fn issue(&self, operation: Operation) -> Result<Issued> {
        let rank = operation.target.rank;
        if self.locked_and_mapped(rank).is_none() || operation.wider_fetch().is_some() {
            return self.issue_through_state(operation);
        }
        if let Some(location) = operation.location(&self.parts)? {
            let target = self.parts.locate(rank, location);
            let target = target.ok_or_else(|| operation.target.outside(&self.parts))?;
            // SAFETY: `locate` has found the operation's target in a mapped part.
            unsafe { operation.apply(&self.parts, target) }.ok_or_else(|| self.spoiled(rank))?;
        }
        Ok(Issued(None))
    }

    #[inline(never)]
    fn issue_through_state(&self, operation: Operation) -> Result<Issued> {
        if let Some(fetch) = operation.wider_fetch() {
            self.finish(self.issue_through_state(fetch)?.0.into_iter().collect())?;
        }
        let started = self.with_state(|state, engine| state.issue(engine, &operation));
        Ok(Issued(match started.map_err(|error| self.announced(error))? {
            Started::Empty => None,
            Started::Mapped(target) => {
                // SAFETY: `State::issue` has found the operation's target in a mapped part.
                unsafe { operation.apply(&self.parts, target) }
                    .ok_or_else(|| self.spoiled(operation.target.rank))?;
                None
            }
            Started::Queued(ticket) => Some(ticket),
            Started::Congested(ticket) => {
                self.finish([ticket].into_iter().collect())?;
                None
            }
        }))
    }

    #[cold]
    fn spoiled(&self, rank: usize) -> Error {
        self.announced(Loss::Spoiled.error(rank))
    }

    /// A get-accumulate of one element, if loads and stores can do it now. After false, nothing
    /// has happened.
    ///
    /// # Safety
    /// Both buffers are valid, and are one element of the target's datatype.
    #[inline(always)]
    pub unsafe fn try_fetch_and_op(
        &self,
        data: Buffer,
        result: Buffer,
        target: Target,
        op: Builtin,
    ) -> bool {
        let Target { rank, displacement, datatype, .. } = target;
        let (part, len) = (self.parts.all.get(rank), datatype.size());
        if let Some(control) = self.locked_and_mapped(rank)
            && let Some(kernel) =
                datatype.named().and_then(|named| Kernel::find(op, Element::Named(named)))
            && let (Some(data), Some(result)) = (data.as_host_run(), result.as_contiguous())
            && let Some(offset) = (displacement as usize).checked_mul(part.displacement_unit)
            && displacement >= 0
            && part.base.is_host()
            && len <= part.size.saturating_sub(offset).min(size_of::<Operands>())
        {
            let element = Memory::new(part.base.offset(offset as isize), len);
            let mut old = Operands::default();
            let old = &mut old[..len];
            // SAFETY: the conditions above put the element in the part. The kernel is for its type,
            // of which each buffer holds one.
            return unsafe {
                let applied = control.atomically(
                    &self.parts.roster,
                    may_tear(op, datatype, len),
                    #[inline(always)]
                    || {
                        element.read(old);
                        kernel.on_host(data, element, element);
                    },
                );
                applied.map(|()| result.write(old)).is_some()
            };
        }
        false
    }

    /// A request that completes when the operation has at the origin.
    pub fn request(self: &Arc<Self>, issued: Issued) -> Request {
        let Some(ticket) = issued.0 else {
            return self.process().requests.completed(self.context(), Ok(Status::EMPTY));
        };
        let window = self.clone();
        let completion = poll_fn(move |task| {
            // Freeing completes every operation, and may come before this task's last poll.
            let is_freed = lock(&window.is_freed);
            let outcome = if *is_freed {
                Some(Ok(()))
            } else {
                window.with_state(|state, _| state.test_ticket(ticket, Some(task.waker())))
            };
            outcome.map_or(Poll::Pending, |outcome| Poll::Ready(outcome.map(|()| Status::EMPTY)))
        });
        self.process().requests.spawn(self.context(), completion)
    }
}
