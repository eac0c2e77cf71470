//! Collectives with a buffer in device memory.
//!
//! Every algorithm takes any kind of memory, and ranks choose alike whatever theirs is. But each step
//! on device memory waits microseconds for the GPU. So a short call runs on host copies, which cost one
//! copy in and one out, and so does a reduction by a user's function. A long one runs in place, with
//! work space on the GPU.

use super::algorithm::neighbor::Neighbors;
use super::blocks::{Blocks, Shares, row};
use super::exchange::{Exchange, Root};
use crate::Result;
use crate::datatype::{Buffer, HostCopy};
use crate::op::Op;
use crate::process::each_turn;

/// From this many bytes in all, a call on device memory runs in place and by messages.
pub const LONG: usize = 128 << 10;

/// Ends with the work that the call has to wait for, so that no copy blocks for it later.
pub fn default_streams() -> impl Future<Output = ()> {
    let fences = weft_cuda::program_fences();
    each_turn(move || fences.iter().all(|fence| fence.is_done()).then_some(()))
}

pub trait Argument: Copy {
    #[inline(always)]
    fn is_host(self) -> bool {
        true
    }
}

impl Argument for Root {}
impl Argument for &Op {}
impl Argument for Shares<'_> {}
impl Argument for Neighbors<'_> {}

impl Argument for Buffer<'_> {
    #[inline(always)]
    fn is_host(self) -> bool {
        Buffer::is_host(&self)
    }
}

/// Blocks of their own lengths are never copied as a whole.
impl Argument for Blocks<'_> {
    #[inline(always)]
    fn is_host(self) -> bool {
        !matches!(self, Blocks::Even(first) if !first.is_host())
    }
}

impl<T: Argument> Argument for Option<T> {
    #[inline(always)]
    fn is_host(self) -> bool {
        self.is_none_or(T::is_host)
    }
}

/// What a call does with a buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    /// All of it, unless the call fails.
    Write,
    /// Programs overstate the counts that they receive, so this also stands for any part of it.
    Update,
}

/// The host copies of one call. Each method puts a copy in the place of a device buffer, if that pays.
///
/// # Safety
/// The buffers are valid for the operation, and are not used once the copies are dropped.
pub struct Copies {
    rank: Option<usize>,
    blocks: usize,
    has_user_function: bool,
    all: Vec<(HostCopy, Use)>,
}

#[allow(
    unsafe_op_in_unsafe_fn,
    reason = "each method passes its buffers on under the same contract"
)]
impl Copies {
    #[inline]
    pub fn new(exchange: &Exchange) -> Self {
        let rank = (!exchange.is_inter()).then(|| exchange.rank());
        Self { rank, blocks: exchange.targets(), has_user_function: false, all: Vec::new() }
    }

    /// For an operation that has succeeded.
    pub unsafe fn write_back(&self) {
        self.all
            .iter()
            .filter(|(_, used)| *used != Use::Read)
            .for_each(|(copy, _)| copy.write_back());
    }

    pub unsafe fn broadcast(&mut self, buffer: &mut Buffer, root: Root) -> Result<()> {
        let is_root = root == Root::Here || self.rank.map(Root::Rank) == Some(root);
        self.replace(buffer, 1, if is_root { Use::Read } else { Use::Write })
    }

    /// `first` is the first of equal blocks, one for each rank.
    pub unsafe fn row(&mut self, first: &mut Buffer, used: Use) -> Result<()> {
        self.replace(first, self.blocks, used)
    }

    pub unsafe fn blocks(&mut self, blocks: Option<&mut Blocks>, used: Use) -> Result<()> {
        if let Some(Blocks::Even(first)) = blocks { self.row(first, used) } else { Ok(()) }
    }

    /// Without `has_result`, `into` is not significant, unless it is the input.
    pub unsafe fn operands(
        &mut self,
        (send, into): (&mut Option<Buffer>, &mut Buffer),
        op: &Op,
        has_result: bool,
    ) -> Result<()> {
        self.has_user_function = op.as_builtin().is_none();
        let Some(send) = send else {
            return self.replace(into, 1, if has_result { Use::Update } else { Use::Read });
        };
        self.replace(send, 1, Use::Read)?;
        self.replace(into, has_result.into(), Use::Write)
    }

    pub fn is_first_rank(&self) -> bool {
        self.rank == Some(0)
    }

    #[inline(always)]
    unsafe fn replace(&mut self, first: &mut Buffer, blocks: usize, used: Use) -> Result<()> {
        if Buffer::is_host(first) { Ok(()) } else { self.copy(first, blocks, used) }
    }

    #[cold]
    unsafe fn copy(&mut self, first: &mut Buffer, blocks: usize, used: Use) -> Result<()> {
        let all = row(*first, 0, blocks);
        let is_short = all.datatype().span(all.count())?.len() < LONG;
        if all.is_empty() || !(is_short || self.has_user_function) {
            return Ok(());
        }
        let copy = if used == Use::Write { HostCopy::like(all) } else { HostCopy::of(all) }?;
        let why = if is_short { "it is short" } else { "the operation is the program's" };
        weft_cuda::usage::count("collective", "on a host copy", why);
        *first = Buffer::at(copy.get().origin(), first.count(), first.datatype());
        self.all.push((copy, used));
        Ok(())
    }
}
