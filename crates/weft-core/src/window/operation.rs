//! A checked put, get or accumulate, and how loads and stores carry it out (MPI 5.0, section 12.3).

use smallvec::SmallVec;

use super::action::{Action, Operands};
use super::control::Control;
use super::parts::{Flavor, Location, Parts};
use crate::datatype::{Buffer, Class, Datatype};
use crate::op::Builtin;
use crate::roster::Roster;
use crate::{Error, Result, error};

/// A target buffer. `rank` is one of the window's, and `packed_len` accepts `count`.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: usize,
    /// In the target's displacement units, or an address in a dynamic window.
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

impl<'a> Target<'a> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    #[cold]
    pub(super) fn outside(self, parts: &Parts) -> Error {
        let Self { rank, displacement, count, .. } = self;
        if parts.flavor == Flavor::Dynamic {
            return error!(
                RmaRange,
                "target_disp is {displacement:#x}, where rank {rank} has not attached enough memory"
            );
        }
        let (part, bound) =
            (parts.all.get(rank), if parts.all.is_listed(rank) { "" } else { " or fewer" });
        error!(
            RmaRange,
            "target_disp is {displacement} units of {} bytes and target_count {count}, which \
             reaches outside the {}{bound} bytes of rank {rank}",
            part.displacement_unit,
            part.size
        )
    }
}

/// An action on the first `len` packed bytes of `target`.
///
/// The buffers that the action uses cover `len`, and any reduction is defined on the target's
/// datatype: the constructors check that. They are unsafe because the operation stands for a loan
/// of its buffers, until it is complete at the origin.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub(super) action: Action,
    pub(super) data: Buffer<'a>,
    /// Only for a compare-and-swap.
    expected: Buffer<'a>,
    pub(super) result: Buffer<'a>,
    pub(super) target: Target<'a>,
    pub(super) len: usize,
}

impl<'a> Operation<'a> {
    /// # Safety
    /// The buffer stays valid until the operation is complete at the origin, and nothing else
    /// writes to it.
    #[inline(always)]
    pub unsafe fn put(data: Buffer<'a>, target: Target<'a>) -> Result<Self> {
        fits("origin", data.len(), "target", target.len())?;
        Ok(Self::new(Action::Put, data, Buffer::empty(), target, data.len()))
    }

    /// # Safety
    /// The buffer stays valid for writes until the operation is complete at the origin, and
    /// nothing else accesses it.
    #[inline(always)]
    pub unsafe fn get(result: Buffer<'a>, target: Target<'a>) -> Result<Self> {
        fits("target", target.len(), "origin", result.len())?;
        Ok(Self::new(Action::Get, Buffer::empty(), result, target, target.len()))
    }

    /// # Safety
    /// As for [`Self::put`].
    #[inline(always)]
    pub unsafe fn accumulate(data: Buffer<'a>, target: Target<'a>, op: Builtin) -> Result<Self> {
        if op == Builtin::NoOp {
            return Err(error!(Op, "op is MPI_NO_OP, which only calls that fetch may use"));
        }
        check_operand(data, target, op)?;
        Ok(Self::new(Action::Accumulate(op), data, Buffer::empty(), target, data.len()))
    }

    /// `data` is ignored if `op` is `NoOp`.
    ///
    /// # Safety
    /// As for [`Self::put`] of `data`, and for [`Self::get`] of `result`.
    #[inline(always)]
    pub unsafe fn get_accumulate(
        data: Buffer<'a>,
        result: Buffer<'a>,
        target: Target<'a>,
        op: Builtin,
    ) -> Result<Self> {
        fits("target", target.len(), "result", result.len())?;
        if op != Builtin::NoOp {
            check_operand(data, target, op)?;
        }
        let len = if op == Builtin::NoOp { target.len() } else { data.len() };
        Ok(Self::new(Action::GetAccumulate(op), data, result, target, len))
    }

    /// # Safety
    /// As for [`Self::get_accumulate`], and each buffer, like the target, is one element.
    #[inline(always)]
    pub unsafe fn compare_and_swap(
        new: Buffer<'a>,
        expected: Buffer<'a>,
        result: Buffer<'a>,
        target: Target<'a>,
    ) -> Result<Self> {
        let is_predefined = target.datatype.named().is_some();
        let class =
            target.datatype.element().filter(|_| is_predefined).map(|element| element.class());
        if !matches!(class, Some(Class::Integer(_) | Class::Logical | Class::Byte)) {
            let name = target.datatype.named().map_or("a derived type", |named| named.name());
            return Err(error!(Type, "datatype is {name}, not an integer, logical or byte type"));
        }
        Ok(Self {
            expected,
            ..Self::new(Action::CompareAndSwap, new, result, target, target.len())
        })
    }

    #[inline(always)]
    fn new(
        action: Action,
        data: Buffer<'a>,
        result: Buffer<'a>,
        target: Target<'a>,
        len: usize,
    ) -> Self {
        Self { action, data, expected: Buffer::empty(), result, target, len }
    }

    /// The buffers are the data, the value to compare with, and the result.
    pub fn parts(&self) -> (Action, [Buffer<'a>; 3], Target<'a>) {
        (self.action, [self.data, self.expected, self.result], self.target)
    }

    /// A get-accumulate fetches the whole target, even if its data changes only the start. This is
    /// then the fetch of the whole, which must be complete before `self` is issued.
    #[inline(always)]
    pub(super) fn wider_fetch(self) -> Option<Self> {
        (matches!(self.action, Action::GetAccumulate(_)) && self.len < self.target.len()).then(
            || Self {
                action: Action::GetAccumulate(Builtin::NoOp),
                len: self.target.len(),
                ..self
            },
        )
    }

    /// The target, with its displacement in bytes. `None` if the operation moves nothing.
    #[inline(always)]
    pub(super) fn location(&self, parts: &Parts) -> Result<Option<Location<'a>>> {
        let Target { rank, displacement, count, datatype } = self.target;
        if displacement < 0 && parts.flavor != Flavor::Dynamic {
            return Err(error!(Disp, "target_disp is {displacement}, which is negative"));
        }
        if self.len == 0 {
            return Ok(None);
        }
        let bytes = displacement.checked_mul(parts.all.get(rank).displacement_unit as isize);
        let displacement = bytes.ok_or_else(|| self.target.outside(parts))? as usize;
        Ok(Some(Location { displacement, count, datatype }))
    }

    /// The data of a compare-and-swap: the expected value, and then the new one.
    #[inline(always)]
    pub(super) fn operands(&self) -> Operands {
        let mut operands = Operands::default();
        // SAFETY: both buffers are lent to the operation, and `operands` is a new array.
        unsafe {
            self.expected.pack(0, &mut operands[..self.len]);
            self.data.pack(0, &mut operands[self.len..2 * self.len]);
        }
        operands
    }

    /// Carries out the whole operation with loads and stores. `None` if the part is spoiled.
    ///
    /// # Safety
    /// `target` is the operation's target buffer, and has been found to lie in one of `parts`.
    #[inline(always)]
    pub unsafe fn apply(&self, parts: &Parts, target: Buffer) -> Option<()> {
        let Self { action, data, result, len, .. } = *self;
        let control =
            (parts.control(self.target.rank).expect("the target is mapped"), &parts.roster);
        // SAFETY: the target is window memory, and the other buffers are lent to the operation and
        // cover `len`. Fetched data passes through `fetched`, since `result` may be `data`.
        unsafe {
            match (action, data.as_contiguous().and_then(|it| it.bytes()), result.as_contiguous()) {
                (Action::Put, ..) => target.copy_from(data),
                (Action::Get, ..) => result.copy_from(target),
                (Action::CompareAndSwap, ..) => {
                    let mut fetched = Operands::default();
                    let fetched = &mut fetched[..len];
                    action.apply(control, target, 0, &self.operands()[..2 * len], fetched)?;
                    result.unpack(0, fetched);
                }
                (_, Some(data), Some(result)) if len <= size_of::<Operands>() => {
                    let mut fetched = Operands::default();
                    let fetched = &mut fetched[..action.fetched_len(len)];
                    action.apply(control, target, 0, &data[..action.data_len(len)], fetched)?;
                    result.write(fetched);
                }
                _ => accumulate_in_fragments(action, control, [data, result, target], len)?,
            }
        }
        Some(())
    }
}

/// # Safety
/// `target` is window memory, and the buffers that `action` uses are valid and cover `len`.
#[inline(never)]
unsafe fn accumulate_in_fragments(
    action: Action,
    control: (&Control, &Roster),
    [data, result, target]: [Buffer; 3],
    len: usize,
) -> Option<()> {
    // Each copy of device memory has a long latency.
    let is_host = [data, result, target].iter().all(Buffer::is_host);
    let fragment_len = action.fragment_len(target.datatype()) * if is_host { 1 } else { 128 };
    let (mut packed, mut fetched) = (SmallVec::<Operands>::new(), SmallVec::<Operands>::new());
    for offset in (0..len).step_by(fragment_len) {
        let len = fragment_len.min(len - offset);
        fetched.resize(action.fetched_len(len), 0);
        // SAFETY: each fragment lies within the first `len` bytes of the three buffers.
        unsafe {
            let run = data.as_contiguous().and_then(|it| it.bytes());
            let fragment = match (action.data_len(len), run) {
                (0, _) => &[][..],
                (_, Some(run)) => &run[offset..offset + len],
                (_, None) => {
                    packed.resize(len, 0);
                    data.pack(offset, &mut packed);
                    &packed[..]
                }
            };
            action.apply(control, target, offset, fragment, &mut fetched)?;
            result.unpack(offset, &fetched);
        }
    }
    Some(())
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
