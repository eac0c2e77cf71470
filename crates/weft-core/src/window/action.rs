//! What a one-sided call does to the target's memory, in whichever process it runs.

use super::control::Control;
use crate::datatype::{Buffer, Class, Datatype};
use crate::op::Builtin;
use crate::roster::Roster;

/// The most data in one fragment of an operation. With its header it fits one network frame.
pub const FRAGMENT_BYTES: usize = 8192;

/// Room for both operands of the widest compare-and-swap.
pub type Operands = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Put,
    Get,
    Accumulate(Builtin),
    GetAccumulate(Builtin),
    /// Its data is the value to compare with, and then the new one.
    CompareAndSwap,
}

/// Whether a death could leave half an element, if `op` changes `len` bytes of `datatype`. A scalar
/// of up to a word is changed by one store.
#[inline(always)]
pub fn may_tear(op: Builtin, datatype: &Datatype, len: usize) -> bool {
    let class = || datatype.element().map(|element| element.class());
    op != Builtin::NoOp
        && (len > size_of::<u64>() || matches!(class(), Some(Class::Complex(_) | Class::Pair(..))))
}

impl Action {
    /// Whether the target's old data goes back to the origin.
    pub fn fetches(self) -> bool {
        !matches!(self, Self::Put | Self::Accumulate(_))
    }

    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Put | Self::Get)
    }

    /// The bytes that the origin gives for `len` bytes of the target.
    pub fn data_len(self, len: usize) -> usize {
        match self {
            Self::Get | Self::GetAccumulate(Builtin::NoOp) => 0,
            Self::CompareAndSwap => 2 * len,
            _ => len,
        }
    }

    /// The bytes that the origin gets back for `len` bytes of the target.
    pub fn fetched_len(self, len: usize) -> usize {
        if self.fetches() { len } else { 0 }
    }

    /// The bytes of `datatype` that no fragment may split, since they change at once or not at all.
    pub fn unit(self, datatype: &Datatype) -> usize {
        datatype.element().filter(|_| self.is_atomic()).map_or(1, |element| element.size())
    }

    pub fn fragment_len(self, datatype: &Datatype) -> usize {
        FRAGMENT_BYTES - FRAGMENT_BYTES % self.unit(datatype)
    }

    /// Applies one fragment, on the packed bytes of `target` from `offset` on. `None` if the part
    /// is spoiled for accumulates.
    ///
    /// # Safety
    /// Those bytes are valid for reads and writes, and overlap neither slice.
    #[inline(always)]
    pub unsafe fn apply(
        self,
        (control, roster): (&Control, &Roster),
        target: Buffer,
        offset: usize,
        data: &[u8],
        fetched: &mut [u8],
    ) -> Option<()> {
        let may_tear = |op, len| may_tear(op, target.datatype(), len);
        // SAFETY: each call accesses only the slices and the fragment of `target`, which are disjoint.
        unsafe {
            match self {
                Self::Put => target.unpack(offset, data),
                Self::Get => target.pack(offset, fetched),
                Self::Accumulate(op) => {
                    control.atomically(roster, may_tear(op, data.len()), || {
                        op.accumulate(data, target, offset)
                    })?
                }
                Self::GetAccumulate(op) => {
                    control.atomically(roster, may_tear(op, data.len()), || {
                        target.pack(offset, fetched);
                        op.accumulate(data, target, offset);
                    })?
                }
                Self::CompareAndSwap => {
                    control.atomically(roster, may_tear(Builtin::Replace, fetched.len()), || {
                        let (expected, new) = data.split_at(fetched.len());
                        target.pack(offset, fetched);
                        if fetched == expected {
                            target.unpack(offset, new);
                        }
                    })?
                }
            }
        }
        Some(())
    }
}
