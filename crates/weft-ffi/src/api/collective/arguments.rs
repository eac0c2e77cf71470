//! Checks that the collectives share.

use smallvec::SmallVec;
use weft_core::collective::{Blocks, Root};
use weft_core::datatype::{self, Buffer, MemoryKind};

use crate::prelude::*;

/// The blocks of a v or w function.
pub type Listed<'a> = SmallVec<[Buffer<'a>; 16]>;

/// The datatypes of a w function.
pub type Types = SmallVec<[Handle<Datatype>; 16]>;

/// What the calling rank does in a rooted operation.
pub struct Part {
    pub root: Root,
    pub is_root: bool,
    /// Whether it has data of its own. On an intercommunicator, nobody in the root's group does.
    pub is_member: bool,
}

impl Part {
    #[inline]
    pub fn new(root: Int, comm: &Comm) -> Result<Self> {
        let inter = comm.is_inter();
        Ok(if inter && root.is(MPI_ROOT) {
            Self { root: Root::Here, is_root: true, is_member: false }
        } else if inter && root.is(MPI_PROC_NULL) {
            Self { root: Root::Null, is_root: false, is_member: false }
        } else {
            let rank = root.below(peers(comm), ErrorClass::Root)?;
            Self { root: Root::Rank(rank), is_root: !inter && rank == comm.rank(), is_member: true }
        })
    }

    /// The buffer for this rank's own data, which the root may leave in place.
    #[inline(always)]
    pub fn own<'a>(
        &self,
        memory: impl BufferArgument,
        count: Count,
        datatype: &'a Handle<Datatype>,
    ) -> Result<Option<Buffer<'a>>> {
        if !self.is_member || self.is_root && memory.in_place() {
            return Ok(None);
        }
        memory.buffer(count.count()?, datatype.committed()?).map(Some)
    }
}

/// The number of ranks that data comes from and goes to.
#[inline]
pub fn peers(comm: &Comm) -> usize {
    comm.team().targets().size()
}

/// A send or a receive buffer.
pub trait BufferArgument: Copy {
    fn base(self) -> *mut u8;

    fn in_place(self) -> bool;

    fn buffer(self, count: usize, datatype: &Datatype) -> Result<Buffer<'_>>;

    /// The checks of [`Self::buffer`] alone.
    fn validate(self, count: usize, datatype: &Datatype) -> Result<()>;

    /// Builds what the buffer describes, unless it is `MPI_IN_PLACE` and `comm` allows that.
    #[inline]
    fn unless_in_place<T>(
        self,
        comm: &Comm,
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if self.in_place() && !comm.is_inter() { Ok(None) } else { build().map(Some) }
    }

    /// The first of `blocks` equal blocks.
    #[inline]
    fn even(self, count: Count, datatype: &Handle<Datatype>, blocks: usize) -> Result<Buffer<'_>> {
        let all = self.buffer(times(count, blocks)?, datatype.committed()?)?;
        Ok(all.elements(0, count.count()?))
    }

    /// Blocks whose displacements count extents.
    fn varying(
        self,
        counts: Array<Count>,
        displacements: Array<Displacement>,
        datatype: &Handle<Datatype>,
        blocks: usize,
    ) -> Result<Listed<'_>> {
        let (datatype, mut kind) = (datatype.committed()?, None);
        let each = |index| {
            let (count, displacement) = (counts.at(index)?, displacements.at(index)?);
            block(self, &mut kind, count, displacement, datatype.extent(), datatype)
        };
        (0..blocks).map(each).collect()
    }

    /// Blocks whose displacements count bytes. The datatype of an empty one is not looked at.
    fn typed<T: CInteger>(
        self,
        counts: Array<Count>,
        displacements: Array<Integer<T>>,
        types: &Types,
    ) -> Result<Listed<'_>> {
        let mut kind = None;
        let each = |index| match counts.at(index)? {
            count if count.value() == 0 => Ok(Buffer::empty()),
            count => block(
                self,
                &mut kind,
                count,
                displacements.at(index)?,
                1,
                types[index].committed()?,
            ),
        };
        (0..types.len()).map(each).collect()
    }
}

macro_rules! buffer_argument {
    ($($type:ty),*) => {$(
        impl BufferArgument for $type {
            #[inline]
            fn base(self) -> *mut u8 {
                self.address().cast()
            }

            #[inline]
            fn in_place(self) -> bool {
                self.is_in_place()
            }

            #[inline]
            fn buffer(self, count: usize, datatype: &Datatype) -> Result<Buffer<'_>> {
                self.with(count, datatype)
            }

            #[inline]
            fn validate(self, count: usize, datatype: &Datatype) -> Result<()> {
                self.check(count, datatype)
            }
        }
    )*};
}

buffer_argument!(SendBuffer, RecvBuffer);

/// `kind` is that of the argument's earlier blocks, so that it is found once for all of them.
fn block<'a, T>(
    memory: impl BufferArgument,
    kind: &mut Option<MemoryKind>,
    count: Count,
    displacement: Integer<T>,
    unit: isize,
    datatype: &'a Datatype,
) -> Result<Buffer<'a>> {
    let count = count.count()?;
    if count == 0 {
        return Ok(Buffer::empty());
    }
    let offset =
        isize::try_from(displacement.value()).ok().and_then(|units| units.checked_mul(unit));
    let offset = offset
        .ok_or_else(|| displacement.invalid(ErrorClass::Arg, "which is beyond all memory"))?;
    if memory.base().is_null() && offset >= LOWEST_ADDRESS {
        datatype.packed_len(count)?;
    } else {
        memory.validate(count, datatype)?;
    }
    let address = memory.base().wrapping_offset(offset);
    // SAFETY: both branches above have had `packed_len` accept the count.
    let block = unsafe {
        // From `MPI_BOTTOM`, each block may be in an allocation of its own.
        match kind.filter(|_| !memory.base().is_null()) {
            Some(kind) => Buffer::at(datatype::Pointer::new(address, kind), count, datatype),
            None => Buffer::new(address, count, datatype),
        }
    };
    *kind = Some(block.kind());
    Ok(block)
}

pub fn types(array: Array<Datatype>, blocks: usize) -> Result<Types> {
    (0..blocks).map(|index| array.at(index)).collect()
}

/// The elements in `blocks` blocks of `count`.
#[inline]
pub fn times(count: Count, blocks: usize) -> Result<usize> {
    let total = count.count()?.checked_mul(blocks);
    total.ok_or_else(|| count.invalid(ErrorClass::Count, "which is too large for all the blocks"))
}

/// Refuses the usual way of aliasing buffers (MPI 5.0, section 2.3): giving one where
/// `MPI_IN_PLACE` belongs. Only a sure overlap counts, since datatypes may interleave.
#[inline]
pub fn check_apart(one: Buffer<'_>, other: Buffer<'_>) -> Result<()> {
    let first_byte =
        |buffer: Buffer<'_>| buffer.origin().offset(buffer.datatype().true_lower_bound()).addr();
    let address = first_byte(one);
    if address == first_byte(other) && !one.is_empty() && !other.is_empty() {
        return Err(error!(
            Buffer,
            "sendbuf and recvbuf overlap at {address:#x}; use MPI_IN_PLACE"
        ));
    }
    Ok(())
}

/// [`check_apart`] for a rank's own data and its block among the others'.
#[inline]
pub fn check_own_block(own: Option<Buffer<'_>>, blocks: Blocks<'_>, comm: &Comm) -> Result<()> {
    match own {
        Some(own) if !comm.is_inter() => check_apart(own, blocks.get(comm.rank())),
        _ => Ok(()),
    }
}
