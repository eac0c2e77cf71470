//! Applies built-in and user operations to buffers.

use std::fmt;
use std::sync::Arc;

use super::builtin::Builtin;
use super::kernel::Kernel;
use super::staged;
use crate::datatype::{Buffer, Datatype, HostCopy, Memory};
use crate::{Result, error};

/// Called with the host addresses of the input and the in-out buffer, and their count.
type UserFunction = dyn Fn(*mut u8, *mut u8, usize) + Send + Sync;

/// An operation. Cloning a built-in one is a plain copy.
#[derive(Clone)]
pub struct Op(Kind);

#[derive(Clone)]
enum Kind {
    Builtin(Builtin),
    User { function: Arc<UserFunction>, commutative: bool, max_count: usize },
}

impl Op {
    pub const fn builtin(op: Builtin) -> Self {
        Self(Kind::Builtin(op))
    }

    /// `function(input, inout, count)` is never given more than `max_count` elements at once, so a
    /// callback whose length is an `int` can serve any count.
    pub fn user(
        function: impl Fn(*mut u8, *mut u8, usize) + Send + Sync + 'static,
        commutative: bool,
        max_count: usize,
    ) -> Self {
        Self(Kind::User { function: Arc::new(function), commutative, max_count: max_count.max(1) })
    }

    #[inline]
    pub fn as_builtin(&self) -> Option<Builtin> {
        match self.0 {
            Kind::Builtin(op) => Some(op),
            Kind::User { .. } => None,
        }
    }

    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self.0 {
            Kind::Builtin(op) => !matches!(op, Builtin::Replace | Builtin::NoOp),
            Kind::User { commutative, .. } => commutative,
        }
    }

    /// Checks that a reduction may use this operation on `datatype`. A built-in operation also
    /// takes a derived type that is made of one predefined type.
    #[inline]
    pub fn check(&self, datatype: &Datatype) -> Result<()> {
        match self.0 {
            Kind::User { .. } => Ok(()),
            Kind::Builtin(op @ (Builtin::Replace | Builtin::NoOp)) => {
                Err(error!(Op, "op is {}, which only one-sided calls may use", op.name()))
            }
            Kind::Builtin(op) => op.check(datatype),
        }
    }

    /// `inout = input op inout`, for each element of `inout`.
    ///
    /// # Safety
    /// As for [`Op::combine`].
    pub unsafe fn apply(&self, input: Buffer, inout: Buffer) {
        // SAFETY: both buffers are valid, and `out` is `right`, which `combine` allows.
        unsafe { self.combine(input, inout, inout) }
    }

    /// `out = left op right`, for each element of `out`.
    ///
    /// # Safety
    /// The buffers must be valid. For a user operation they must have the same datatype. `out`
    /// must be `right` or overlap neither operand; if the operation is commutative it may also be
    /// `left`, and a user operation then sees its operands swapped.
    ///
    /// # Panics
    /// If [`Op::check`] refuses `out`'s datatype, or an operand is shorter than `out`.
    #[inline(always)]
    pub unsafe fn combine(&self, left: Buffer, right: Buffer, out: Buffer) {
        if out.is_empty() {
            return;
        }
        assert!(left.len().min(right.len()) >= out.len(), "an operand is too short");
        // SAFETY: the buffers are valid, and both operands cover `out`, as asserted.
        unsafe {
            match &self.0 {
                Kind::Builtin(op) => op.combine(left, right, out, 0, out.len()),
                Kind::User { function, max_count, .. } => {
                    combine_by_user(&**function, *max_count, [left, right, out]);
                }
            }
        }
    }
}

/// # Safety
/// As for [`Op::combine`], and both operands must cover `out`.
#[inline(never)]
unsafe fn combine_by_user(function: &UserFunction, max_count: usize, buffers: [Buffer; 3]) {
    let [left, right, out] = buffers;
    if !buffers.iter().all(Buffer::is_host) {
        // SAFETY: that function asks what this one does.
        return unsafe { combine_copies(function, max_count, buffers) };
    }
    let input = if out.origin() == left.origin() {
        right
    } else {
        // SAFETY: both are valid, and `right` is `out` or disjoint from it.
        unsafe { out.copy_from(right) };
        left
    };
    for first in (0..out.count()).step_by(max_count) {
        let count = (out.count() - first).min(max_count);
        let [input, inout] =
            [input, out].map(|all| all.elements(first as isize, count).origin().expect_host());
        function(input, inout, count);
    }
}

/// A user's function gets host copies of device buffers.
///
/// # Safety
/// As for [`combine_by_user`].
#[cold]
unsafe fn combine_copies(
    function: &UserFunction,
    max_count: usize,
    [left, right, out]: [Buffer; 3],
) {
    let (input, initial) =
        if out.origin() == left.origin() { (right, left) } else { (left, right) };
    // SAFETY: the operands are readable and cover `out`, whose copy is filled before it is used.
    unsafe {
        let copies = HostCopy::of(input.elements(0, out.count()))
            .and_then(|it| Ok((it, HostCopy::like(out)?)));
        let (input, result) = copies.unwrap_or_else(|error| weft_cuda::fail(&error.to_string()));
        result.get().copy_from(initial);
        combine_by_user(function, max_count, [input.get(), result.get(), result.get()]);
        result.write_back();
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_builtin().map_or("a user operation", Builtin::name))
    }
}

impl Builtin {
    /// Checks that the operation is defined on `datatype`. `Replace` and `NoOp` take any.
    #[inline(always)]
    pub fn check(self, datatype: &Datatype) -> Result<()> {
        match datatype.element().and_then(
            #[inline(always)]
            |element| Kernel::find(self, element),
        ) {
            Some(_) => Ok(()),
            None => self.check_without_kernel(datatype),
        }
    }

    #[inline(never)]
    fn check_without_kernel(self, datatype: &Datatype) -> Result<()> {
        let name = self.name();
        match datatype.element() {
            _ if matches!(self, Self::Replace | Self::NoOp) || datatype.size() == 0 => Ok(()),
            Some(element) => Err(error!(Op, "op is {name}, which is not defined on {element}")),
            None => Err(error!(Op, "op is {name}, but the datatype mixes predefined types")),
        }
    }

    /// `target = bytes op target`, for the packed bytes of `target` from `offset` on.
    ///
    /// # Safety
    /// `target` must be writable and must not overlap `bytes`.
    ///
    /// # Panics
    /// If [`Builtin::check`] refuses the datatype, or the range cuts an element or ends after
    /// `target`.
    #[inline]
    pub unsafe fn accumulate(self, bytes: &[u8], target: Buffer, offset: usize) {
        // SAFETY: `target` is writable and disjoint from `bytes`, and both calls check the range.
        unsafe {
            match self {
                _ if bytes.is_empty() => {}
                Self::NoOp => {}
                Self::Replace => target.unpack(offset, bytes),
                _ => self.combine(Buffer::from_bytes(bytes), target, target, offset, bytes.len()),
            }
        }
    }

    /// Combines the first `len` packed bytes of `left` with those from `offset` on of the others.
    ///
    /// # Safety
    /// As for [`Op::combine`], and `left` and `right` must hold their ranges.
    #[inline(always)]
    unsafe fn combine(self, left: Buffer, right: Buffer, out: Buffer, offset: usize, len: usize) {
        let element = out.datatype().element().expect("the datatype was checked");
        let kernel = Kernel::find(self, element).expect("the operation was checked");
        if (offset, len) != (0, out.len()) {
            let size = element.size();
            assert!(offset < out.len() && len <= out.len() - offset, "range outside the buffer");
            assert!(
                offset.is_multiple_of(size) && len.is_multiple_of(size),
                "range cuts an element"
            );
        }
        // SAFETY: the ranges are whole elements within the buffers.
        unsafe {
            let part = |all: Buffer, offset: usize| {
                let run = Memory::new(all.as_contiguous()?.start().offset(offset as isize), len);
                run.is_host().then_some(run)
            };
            match (part(left, 0), part(right, offset), part(out, offset)) {
                (Some(left), Some(right), Some(out)) => kernel.on_host(left, right, out),
                _ => staged::combine((self, kernel), [left, right, out], offset..offset + len),
            }
        }
    }
}
