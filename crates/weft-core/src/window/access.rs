//! The communication calls (MPI 5.0, section 12.3).

use std::future::poll_fn;
use std::sync::{Arc, MutexGuard};
use std::task::Poll;

use smallvec::{SmallVec, smallvec};
use weft_transport::copy_bytes;

use super::action::{Action, Operands};
use super::client::{Job, Operation, Ticket};
use super::control::{Control, LockKind};
use super::memory::Flavor;
use super::{Origin, Window};
use crate::datatype::{Buffer, Class, Datatype, Element};
use crate::mutex::lock;
use crate::op::{Builtin, Kernel};
use crate::process::{Request, Status};
use crate::{Error, Result, error};

/// Memory in a window. `rank` is one of the window's, and `packed_len` accepts `count`.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: usize,
    /// In the target's displacement units, or an address in a dynamic window.
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

/// An operation that has been started. The default is one that has also ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Issued(Option<Ticket>);

impl Target<'_> {
    fn len(&self) -> usize {
        self.count * self.datatype.size()
    }
}

impl Window {
    /// # Safety
    /// Here and in the other operations, the buffers stay valid until the operation is complete at
    /// the origin, and nothing else writes to them.
    pub unsafe fn put(&self, origin: Buffer, target: Target) -> Result<Issued> {
        fits("origin", origin.len(), "target", target.len())?;
        // SAFETY: the caller's promise.
        unsafe { self.issue(Action::Put, origin, Buffer::empty(), target, origin.len()) }
    }

    /// # Safety
    /// As for [`Self::put`].
    pub unsafe fn get(&self, result: Buffer, target: Target) -> Result<Issued> {
        fits("target", target.len(), "origin", result.len())?;
        // SAFETY: the caller's promise.
        unsafe { self.issue(Action::Get, Buffer::empty(), result, target, target.len()) }
    }

    /// # Safety
    /// As for [`Self::put`].
    pub unsafe fn accumulate(&self, origin: Buffer, target: Target, op: Builtin) -> Result<Issued> {
        if op == Builtin::NoOp {
            return Err(error!(Op, "op is MPI_NO_OP, which only calls that fetch may use"));
        }
        check_operand(origin, target, op)?;
        // SAFETY: the caller's promise.
        unsafe { self.issue(Action::Accumulate(op), origin, Buffer::empty(), target, origin.len()) }
    }

    /// `origin` is ignored if `op` is `NoOp`.
    ///
    /// # Safety
    /// As for [`Self::put`].
    pub unsafe fn get_accumulate(
        &self,
        origin: Buffer,
        result: Buffer,
        target: Target,
        op: Builtin,
    ) -> Result<Issued> {
        fits("target", target.len(), "result", result.len())?;
        let action = Action::GetAccumulate(op);
        if op != Builtin::NoOp {
            check_operand(origin, target, op)?;
        }
        let len = if op == Builtin::NoOp { target.len() } else { origin.len() };
        // SAFETY: the caller's promise.
        unsafe {
            if len < target.len() {
                // The whole target is fetched, and only its start is changed. That start is
                // fetched again, so that its old values are those that the change replaced.
                let whole = self.get_accumulate(origin, result, target, Builtin::NoOp)?;
                self.finish(whole.0.into_iter().collect())?;
            }
            self.issue(action, origin, result, target, len)
        }
    }

    /// [`Self::get_accumulate`] of one element, if loads and stores can do it now. After false,
    /// nothing has happened.
    ///
    /// # Safety
    /// As for [`Self::put`], and both buffers are one element of the target's datatype.
    #[inline(always)]
    pub unsafe fn fetch_and_op_at_once(
        &self,
        origin: Buffer,
        result: Buffer,
        target: Target,
        op: Builtin,
    ) -> bool {
        let Target { rank, displacement, datatype, .. } = target;
        let (part, len) = (&self.memory.parts[rank], datatype.size());
        if let Some(control) = self.open_to_loads(rank)
            && self.flavor() != Flavor::Dynamic
            && let Some(kernel) =
                datatype.named().and_then(|named| Kernel::find(op, Element::Named(named)))
            && let (Some(origin), Some(result)) = (origin.contiguous(), result.contiguous())
            && let Some(offset) = (displacement as usize).checked_mul(part.displacement_unit)
            && displacement >= 0
            && len <= part.size.saturating_sub(offset).min(size_of::<Operands>())
        {
            let mut old = Operands::default();
            // SAFETY: the element lies in the window, and the caller vouches for the rest.
            unsafe {
                let place = part.base.add(offset);
                control.atomically(
                    #[inline(always)]
                    || {
                        copy_bytes(place, old.as_mut_ptr(), len);
                        kernel.run(origin, place, place, len);
                    },
                );
                copy_bytes(old.as_ptr(), result, len);
            }
            return true;
        }
        false
    }

    /// Each buffer, like the target, is one element.
    ///
    /// # Safety
    /// As for [`Self::put`].
    pub unsafe fn compare_and_swap(
        &self,
        new: Buffer,
        expected: Buffer,
        result: Buffer,
        target: Target,
    ) -> Result<Issued> {
        let is_predefined = target.datatype.named().is_some();
        let class =
            target.datatype.element().filter(|_| is_predefined).map(|element| element.class());
        if !matches!(class, Some(Class::Integer(_) | Class::Logical | Class::Byte)) {
            let name = target.datatype.named().map_or("a derived type", |named| named.name());
            return Err(error!(Type, "datatype is {name}, not an integer, logical or byte type"));
        }
        let (len, mut operands) = (target.len(), Operands::default());
        // SAFETY: the caller's promise. `issue` copies the operands if it has to keep them.
        unsafe {
            expected.pack(0, &mut operands[..len]);
            new.pack(0, &mut operands[len..2 * len]);
            self.issue(Action::CompareAndSwap, Buffer::from_bytes(&operands), result, target, len)
        }
    }

    /// A request that completes when the operation has at the origin.
    pub fn request(self: &Arc<Self>, issued: Issued) -> Request {
        let Some(ticket) = issued.0 else {
            return self.process().completed(self.context(), Ok(Status::EMPTY));
        };
        let window = self.clone();
        let completion = poll_fn(move |task| {
            match lock(&window.origin).client.outcome(ticket, Some(task.waker())) {
                Some(outcome) => Poll::Ready(outcome.map(|()| Status::EMPTY)),
                None => Poll::Pending,
            }
        });
        self.process().spawn_woken(self.context(), completion)
    }

    /// Does `action` to the first `len` packed bytes of `target`.
    ///
    /// # Safety
    /// As for [`Self::put`], and the buffers that `action` uses cover `len`.
    #[inline(always)]
    unsafe fn issue(
        &self,
        action: Action,
        data: Buffer,
        result: Buffer,
        target: Target,
        len: usize,
    ) -> Result<Issued> {
        let (rank, is_dynamic) = (target.rank, self.flavor() == Flavor::Dynamic);
        let origin =
            if self.open_to_loads(rank).is_some() { None } else { Some(self.admit(rank)?) };
        if target.displacement < 0 && !is_dynamic {
            return Err(error!(Disp, "target_disp is {}, which is negative", target.displacement));
        }
        if len == 0 {
            return Ok(Issued(None));
        }
        let unit = self.memory.parts[rank].displacement_unit as isize;
        let bytes = target.displacement.checked_mul(unit).ok_or_else(|| self.outside(target))?;
        let displacement = std::ptr::without_provenance_mut(bytes as usize);
        // SAFETY: this buffer is only a description, which is checked before it is used.
        let place = unsafe { Buffer::new(displacement, target.count, target.datatype) };

        if let Some(control) = self.memory.control(rank) {
            drop(origin);
            let place =
                self.memory.locate(rank, place, 0, len).ok_or_else(|| self.outside(target))?;
            // SAFETY: the target lies in the window, and the caller vouches for the rest.
            unsafe { apply_here(action, control, data, result, place, len) };
            return Ok(Issued(None));
        }

        if !is_dynamic && !self.memory.holds(rank, place) {
            return Err(self.outside(target));
        }
        let origin = origin.expect("only a mapped target goes without");
        // SAFETY: the caller's promise.
        unsafe { self.issue_remotely(origin, rank, action, [data, result, place], len) }
    }

    /// Checks that an epoch is open to `rank`, and locks it if that was put off.
    #[inline(never)]
    fn admit(&self, rank: usize) -> Result<MutexGuard<'_, Origin>> {
        let mut origin = lock(&self.origin);
        if origin.epochs.admit(rank)? {
            self.submit(&mut origin, rank, Job::Lock(LockKind::Shared));
        }
        Ok(origin)
    }

    /// # Safety
    /// As for [`Self::issue`].
    #[inline(never)]
    unsafe fn issue_remotely(
        &self,
        mut origin: MutexGuard<Origin>,
        rank: usize,
        action: Action,
        [data, result, place]: [Buffer; 3],
        len: usize,
    ) -> Result<Issued> {
        let is_dynamic = self.flavor() == Flavor::Dynamic;
        let mut operands = Operands::default();
        if action == Action::CompareAndSwap {
            // SAFETY: the data of a compare-and-swap is its operands.
            unsafe { data.pack(0, &mut operands) };
        }
        let job =
            Job::Access(Operation::new(action, [data, result, place], operands, len, !is_dynamic));
        // SAFETY: the caller's promise.
        let (ticket, is_congested) = unsafe { origin.client.submit(rank, job) };
        if is_congested {
            drop(origin);
            self.finish(smallvec![ticket])?;
        }
        Ok(Issued(Some(ticket)))
    }

    #[cold]
    fn outside(&self, Target { rank, displacement, count, .. }: Target) -> Error {
        if self.flavor() == Flavor::Dynamic {
            return error!(
                RmaRange,
                "target_disp is {displacement:#x}, where rank {rank} has not attached enough memory"
            );
        }
        let part = &self.memory.parts[rank];
        error!(
            RmaRange,
            "target_disp is {displacement} units of {} bytes and target_count {count}, which \
             reaches outside the {} bytes of rank {rank}",
            part.displacement_unit,
            part.size
        )
    }
}

/// Does a whole operation with loads and stores.
///
/// # Safety
/// `target` lies in the window, and the buffers that `action` uses cover `len`.
#[inline(always)]
unsafe fn apply_here(
    action: Action,
    control: &Control,
    data: Buffer,
    result: Buffer,
    target: Buffer,
    len: usize,
) {
    // SAFETY: the caller has checked the target, and that the other buffers cover `len`.
    unsafe {
        match (action, data.contiguous(), result.contiguous()) {
            (Action::Put, ..) => target.copy_from(data),
            (Action::Get, ..) => result.copy_from(target),
            (_, Some(data), Some(result)) if len <= size_of::<Operands>() => {
                let mut fetched = Operands::default();
                let fetched = &mut fetched[..if action.fetches() { len } else { 0 }];
                let data = match action.data_len(len) {
                    0 => &[],
                    data_len => std::slice::from_raw_parts(data, data_len),
                };
                action.apply(control, target, 0, data, fetched);
                copy_bytes(fetched.as_ptr(), result, fetched.len());
            }
            _ => apply_in_pieces(action, control, [data, result, target], len),
        }
    }
}

/// # Safety
/// As for [`apply_here`].
#[inline(never)]
unsafe fn apply_in_pieces(
    action: Action,
    control: &Control,
    [data, result, target]: [Buffer; 3],
    len: usize,
) {
    // SAFETY: as in `apply_here`.
    unsafe {
        let piece_len = action.piece_len(target.datatype());
        let (mut staged, mut fetched) = (SmallVec::<Operands>::new(), SmallVec::<Operands>::new());
        for offset in (0..len).step_by(piece_len) {
            let len = piece_len.min(len - offset);
            let piece = match (action.data_len(len), data.contiguous()) {
                (0, _) => &[],
                (data_len, Some(start)) => std::slice::from_raw_parts(start.add(offset), data_len),
                (data_len, None) => {
                    staged.resize(data_len, 0);
                    data.pack(offset, &mut staged);
                    &staged[..]
                }
            };
            fetched.resize(if action.fetches() { len } else { 0 }, 0);
            action.apply(control, target, offset, piece, &mut fetched);
            if action.fetches() {
                result.unpack(offset, &fetched);
            }
        }
    }
}

/// As with a send and a receive, the data may be shorter than the room for it.
#[inline(always)]
fn fits(source: &str, len: usize, destination: &str, room: usize) -> Result<()> {
    if len > room {
        return Err(error!(
            Truncate,
            "{source}_count and {source}_datatype make {len} bytes, but {destination}_count and \
             {destination}_datatype give room for {room}"
        ));
    }
    Ok(())
}

#[inline(always)]
fn check_operand(origin: Buffer, target: Target, op: Builtin) -> Result<()> {
    fits("origin", origin.len(), "target", target.len())?;
    // Programs pair an empty buffer of bytes with the default operation, which is a sum.
    if target.count == 0 {
        return Ok(());
    }
    op.check(target.datatype)?;
    if origin.datatype().is(target.datatype) {
        return Ok(());
    }
    let Some(theirs) = target.datatype.element().filter(|_| !origin.is_empty()) else {
        return Ok(());
    };
    let is_alike = op == Builtin::Replace
        || (origin.datatype().element())
            .is_some_and(|ours| (ours.class(), ours.size()) == (theirs.class(), theirs.size()));
    if !is_alike || !origin.len().is_multiple_of(theirs.size()) {
        return Err(error!(Type, "origin_datatype is not made of {theirs}, as target_datatype is"));
    }
    Ok(())
}
